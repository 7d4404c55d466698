select
    customer_id,
    date_trunc('month', shipped_at) as month,
    service_level,
    count(*) as shipments,
    sum(revenue_eur) as revenue_eur
from {{ ref('fct_shipments') }}
where status = 'delivered'
group by all
