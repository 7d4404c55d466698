{{ config(materialized="view") }}
select id, customer_id, {{ euros('cents') }} as total
from {{ source('raw', 'orders') }}
where cents >= {{ var('lowest_total') }}
