{{ config(post_hook="select count(*) from {{ this }}") }}
select
    id, customer_id, total, 'A-' || id as code, 'DE' as country, '2024-01-31' as due_on,
    timestamp '2024-01-01 12:00:00' as placed_at, ['gift'] as tags, [0.6, 0.8]::float[] as embedding,
    [{'sku': 'tea', 'quantity': 2}] as lines, map {'size': 1} as options
from {{ ref('stg_orders') }}
