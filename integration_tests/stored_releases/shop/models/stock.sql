select id, amount from {{ source('raw', 'stock') }}
