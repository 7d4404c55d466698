select ceil(weight_kg / 10) * 10 as up_to_kg, count(*) as shipments
from {{ ref('fct_shipments') }}
group by all
