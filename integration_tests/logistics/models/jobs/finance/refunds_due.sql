select customer_id, sum(revenue_eur) as refund_eur
from {{ ref('fct_shipments') }}
where status = 'lost' or (is_late and service_level = 'express')
group by all
