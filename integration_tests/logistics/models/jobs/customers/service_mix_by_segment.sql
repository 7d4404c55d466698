select segment, service_level, count(*) as shipments
from {{ ref('fct_shipments') }}
join {{ ref('dim_customers') }} using (customer_id)
group by all
