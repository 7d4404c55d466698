with activity as (
    select customer_id, max(shipped_at)::date as last_shipped_on
    from {{ ref('stg_shipments') }}
    group by customer_id
)

select
    customer_id,
    name as customer_name,
    email,
    segment,
    country as customer_country,
    status as customer_status,
    joined_on,
    last_shipped_on
from {{ ref('stg_customers') }}
left join activity using (customer_id)
