select * from {{ ref('revenue') }} where total > 1000000
