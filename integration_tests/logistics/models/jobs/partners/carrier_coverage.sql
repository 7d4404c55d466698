select carrier_id, list_sort(list(distinct destination_country)) as countries
from {{ ref('fct_shipments') }}
group by all
