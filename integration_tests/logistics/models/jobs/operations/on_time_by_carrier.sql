select
    date_trunc('week', shipped_at) as week,
    carrier_id,
    avg((not is_late)::int) as on_time_rate,
    count(*) as shipments
from {{ ref('fct_shipments') }}
where status = 'delivered'
group by all
