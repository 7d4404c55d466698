select id as warehouse_id, city as warehouse_city, country as warehouse_country, daily_capacity_kg
from {{ source('raw', 'warehouses') }}
