select customer_id, sum(revenue_eur - cost_eur) as margin_eur, count(*) as shipments
from {{ ref('fct_shipments') }}
group by all
