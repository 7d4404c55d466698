select id as customer_id, name, email, segment, country, lower(status) as status, joined_on
from {{ source('raw', 'customers') }}
