select
    month,
    segment,
    sum(revenue_eur) as revenue_eur,
    sum(cost_eur) as cost_eur,
    count(*) filter (customer_status = 'active') as active_customers
from {{ ref('revenue_by_customer') }}
join {{ ref('dim_customers') }} using (customer_id)
group by all
