select shipment_id, carrier_name, customer_name, revenue_eur
from {{ ref('fct_shipments') }}
join {{ ref('dim_carriers') }} using (carrier_id)
join {{ ref('dim_customers') }} using (customer_id)
where status = 'lost'
