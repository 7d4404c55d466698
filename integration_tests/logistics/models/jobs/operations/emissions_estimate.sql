select
    date_trunc('month', shipped_at) as month,
    mode,
    sum(weight_kg * if(mode = 'air', 0.6, 0.08)) as co2_kg
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
group by all
