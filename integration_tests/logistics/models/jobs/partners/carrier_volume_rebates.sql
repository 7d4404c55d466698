select month, carrier_id, cost_eur * 0.02 as rebate_eur
from {{ ref('cost_by_carrier') }}
where weight_kg > 10000
