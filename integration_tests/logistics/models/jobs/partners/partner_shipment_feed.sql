select shipment_id, carrier_id, destination_country, weight_kg, status
from {{ ref('fct_shipments') }}
where shipped_at >= current_date - 14
