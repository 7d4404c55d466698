select shipment_id, warehouse_country, destination_country
from {{ ref('cross_border_shipments') }}
where 'NO' in (warehouse_country, destination_country)
