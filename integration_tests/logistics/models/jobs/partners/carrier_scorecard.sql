select carrier_name, sum(on_time_rate * shipments) / sum(shipments) as on_time_rate
from {{ ref('on_time_by_carrier') }}
join {{ ref('dim_carriers') }} using (carrier_id)
group by all
