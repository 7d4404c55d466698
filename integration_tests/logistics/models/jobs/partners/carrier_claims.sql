select carrier_name, count(*) as shipments, sum(revenue_eur) as claim_eur
from {{ ref('lost_shipments') }}
group by all
