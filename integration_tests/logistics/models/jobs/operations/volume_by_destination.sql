select destination_country, count(*) as shipments
from {{ ref('fct_shipments') }}
group by all
