select
    warehouse_country,
    destination_country,
    sum(revenue_eur - cost_eur) as margin_eur,
    count(*) as shipments
from {{ ref('fct_shipments') }}
join {{ ref('dim_warehouses') }} using (warehouse_id)
group by all
