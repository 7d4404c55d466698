select
    date_trunc('month', shipped_at) as month,
    carrier_id,
    sum(cost_eur) as cost_eur,
    sum(weight_kg) as weight_kg
from {{ ref('fct_shipments') }}
group by all
