select
    date_trunc('month', shipped_at) as month,
    warehouse_id,
    count(*) filter (status = 'returned') as returns
from {{ ref('fct_shipments') }}
group by all
