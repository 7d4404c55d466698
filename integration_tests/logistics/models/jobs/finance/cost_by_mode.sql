select mode, sum(cost_eur) as cost_eur, sum(cost_eur) / sum(weight_kg) as cost_per_kg
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
group by all
