select id, amount from {{ source('raw', 'rates') }}
