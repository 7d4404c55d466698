select shipment_id, carrier_name, promised_at
from {{ ref('shipment_tracker') }}
where status = 'in_transit' and promised_at < current_date
