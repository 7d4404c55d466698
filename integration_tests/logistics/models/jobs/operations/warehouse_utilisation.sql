select day, warehouse_city, weight_kg / daily_capacity_kg as utilisation
from {{ ref('daily_warehouse_volume') }}
join {{ ref('dim_warehouses') }} using (warehouse_id)
