select
    date_trunc('month', shipped_at) as month,
    carrier_name,
    sum(revenue_eur) as revenue_eur,
    sum(cost_eur) as cost_eur
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
where status = 'in_transit'
group by all
