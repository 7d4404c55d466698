select
    shipment_id,
    (select customer_name from {{ ref('dim_customers') }} where customer_id = s.customer_id)
        as customer_name,
    carrier_name,
    (select warehouse_city from {{ ref('dim_warehouses') }} where warehouse_id = s.warehouse_id)
        as warehouse_city,
    service_level,
    destination_country,
    status,
    weight_kg,
    shipped_at,
    delivered_at,
    shipped_at + to_days(promised_days) as promised_at,
    delivered_at > promised_at as is_late,
    round(2.5 + weight_kg * rate_per_kg, 2)::decimal(12, 2) as cost_eur,
    round(6 + weight_kg * 0.8 * price_factor, 2)::decimal(12, 2) as revenue_eur
from {{ ref('stg_shipments') }} as s
join {{ ref('service_levels') }} using (service_level)
join {{ ref('dim_carriers') }} using (carrier_id)
