select shipment_id, carrier_name, warehouse_city, status, shipped_at, promised_at
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
join {{ ref('dim_warehouses') }} using (warehouse_id)
