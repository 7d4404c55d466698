select date_trunc('month', shipped_at) as month, carrier_id, sum(cost_eur) * 0.1 as penalty_eur
from {{ ref('fct_shipments') }}
where is_late
group by all
