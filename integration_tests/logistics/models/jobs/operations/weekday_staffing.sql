select warehouse_id, isodow(shipped_at) as weekday, ceil(count(*) / 40) as packers
from {{ ref('fct_shipments') }}
group by all
