select carrier_name, rate_per_kg, sum(cost_eur) / sum(weight_kg) as paid_per_kg
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
group by all
