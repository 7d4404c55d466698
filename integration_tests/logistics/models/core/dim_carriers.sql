select id as carrier_id, name as carrier_name, mode, rate_per_kg
from {{ source('raw', 'carriers') }}
