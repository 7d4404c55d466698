select mode, service_level, avg((not is_late)::int) as on_time_rate
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
group by all
