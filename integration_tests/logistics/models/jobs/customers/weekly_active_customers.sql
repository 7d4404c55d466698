select date_trunc('week', shipped_at) as week, count(distinct customer_id) as customers
from {{ ref('fct_shipments') }}
group by all
