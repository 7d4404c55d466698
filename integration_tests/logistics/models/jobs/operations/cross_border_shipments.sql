select shipment_id, warehouse_country, destination_country
from {{ ref('fct_shipments') }}
join {{ ref('dim_warehouses') }} using (warehouse_id)
where warehouse_country <> destination_country
