select warehouse_id, carrier_id, hour(shipped_at) as pickup_hour, count(*) as shipments
from {{ ref('fct_shipments') }}
group by all
