select
    date_trunc('month', shipped_at) as month,
    warehouse_city,
    sum(revenue_eur - cost_eur) as margin_eur
from {{ ref('fct_shipments') }}
join {{ ref('dim_warehouses') }} using (warehouse_id)
group by all
