select
    date_trunc('month', shipped_at) as month,
    customer_id,
    sum(revenue_eur) as revenue_eur,
    sum(cost_eur) as cost_eur
from {{ ref('fct_shipments') }}
group by all
