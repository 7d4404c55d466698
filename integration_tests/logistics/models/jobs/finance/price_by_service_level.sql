select service_level, avg(revenue_eur) as average_price_eur
from {{ ref('fct_shipments') }}
group by all
