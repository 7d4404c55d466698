{{ config(materialized="incremental", unique_key="id") }}
select id, channel from {{ source('raw', 'calls') }}
{% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}
