select shipment_id, customer_id, carrier_id, cost_eur - revenue_eur as loss_eur
from {{ ref('fct_shipments') }}
where cost_eur > revenue_eur
