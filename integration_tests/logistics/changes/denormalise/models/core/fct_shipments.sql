select
    shipment_id,
    customer_name,
    carrier_name,
    warehouse_city,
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
from {{ ref('stg_shipments') }}
join {{ ref('service_levels') }} using (service_level)
join {{ ref('dim_carriers') }} using (carrier_id)
join {{ ref('dim_customers') }} using (customer_id)
join {{ ref('dim_warehouses') }} using (warehouse_id)
