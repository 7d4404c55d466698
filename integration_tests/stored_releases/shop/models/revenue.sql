select customer_id, 'EUR' as currency, sum(total)::decimal(12, 2) as total
from {{ ref('orders') }}
group by customer_id
