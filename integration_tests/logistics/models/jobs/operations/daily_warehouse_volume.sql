select shipped_at::date as day, warehouse_id, count(*) as shipments, sum(weight_kg) as weight_kg
from {{ ref('fct_shipments') }}
group by all
