select warehouse_id, arg_max(day, (shipments, day)) as peak_day, max(shipments) as shipments
from {{ ref('daily_warehouse_volume') }}
group by all
