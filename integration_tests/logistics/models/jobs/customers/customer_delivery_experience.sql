select
    customer_id,
    avg((not is_late)::int) as on_time_rate,
    count(*) filter (status = 'lost') as lost
from {{ ref('fct_shipments') }}
group by all
