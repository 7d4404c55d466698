select warehouse_id, count(*) as shipments, min(shipped_at) as oldest
from {{ ref('fct_shipments') }}
where status = 'in_transit' and service_level = 'express'
group by all
