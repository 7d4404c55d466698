select customer_name, margin_eur
from {{ ref('customer_lifetime_value') }}
join {{ ref('dim_customers') }} using (customer_id)
order by margin_eur desc, customer_id
limit 25
