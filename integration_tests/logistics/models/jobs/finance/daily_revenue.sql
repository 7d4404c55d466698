select shipped_at::date as day, sum(revenue_eur) as revenue_eur
from {{ ref('fct_shipments') }}
group by all
