select carrier_id, count(*) / sum(count(*)) over () as share
from {{ ref('fct_shipments') }}
group by carrier_id
