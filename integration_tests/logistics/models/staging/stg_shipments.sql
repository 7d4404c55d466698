select id as shipment_id, * exclude (id)
from {{ source('raw', 'shipments') }}
