select
    warehouse_city,
    destination_country,
    median(date_diff('hour', shipped_at, delivered_at)) as median_hours
from {{ ref('fct_shipments') }}
join {{ ref('dim_warehouses') }} using (warehouse_id)
group by all
