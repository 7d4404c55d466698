select
    customer_id,
    month,
    sum(revenue_eur) as revenue_eur,
    round(sum(revenue_eur) * 0.21, 2) as vat_eur
from {{ ref('invoice_lines') }}
group by all
