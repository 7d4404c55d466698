select shipment_id, warehouse_id, weight_kg
from {{ ref('fct_shipments') }}
where weight_kg > 100
