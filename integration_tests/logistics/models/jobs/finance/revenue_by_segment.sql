select date_trunc('month', shipped_at) as month, segment, sum(revenue_eur) as revenue_eur
from {{ ref('fct_shipments') }}
join {{ ref('dim_customers') }} using (customer_id)
group by all
