select date_trunc('week', shipped_at) as week, warehouse_id, avg((not is_late)::int) as on_time_rate
from {{ ref('fct_shipments') }}
group by all
