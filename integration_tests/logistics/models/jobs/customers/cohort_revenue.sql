select
    year(joined_on) as cohort,
    date_trunc('month', shipped_at) as month,
    sum(revenue_eur) as revenue_eur
from {{ ref('fct_shipments') }}
join {{ ref('dim_customers') }} using (customer_id)
group by all
