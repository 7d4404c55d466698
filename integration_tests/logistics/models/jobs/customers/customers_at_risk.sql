select customer_id, customer_name, on_time_rate
from {{ ref('customer_delivery_experience') }}
join {{ ref('dim_customers') }} using (customer_id)
where customer_status = 'active' and (on_time_rate < 0.6 or lost > 0)
