{# Stands in for the loader: 90 days of generated shipments, up to `days_ago` days back.
   Every value is a function of its row's id, so a later load only adds and advances rows.
   The clock cannot be moved on, so `more_days` adds days by starting that much earlier. #}
{% macro load_raw(days_ago=0, more_days=0, weight_factor=1) %}
  {% call statement('load_raw') %}
    create schema if not exists raw;
    create or replace temp macro draw(id, salt) as md5_number_upper(id || salt) % 10000 / 10000;
    create or replace temp macro pick(options, id, salt) as
      options[1 + floor(draw(id, salt) * len(options))::int];

    create or replace table raw.carriers as
    from (values
      (1, 'Northline Freight', 'road', 0.42), (2, 'Alpine Parcel', 'road', 0.55),
      (3, 'Baltic Rail Cargo', 'rail', 0.28), (4, 'Kestrel Air', 'air', 1.35),
      (5, 'Meridian Couriers', 'road', 0.61), (6, 'Harbour Link', 'sea', 0.19)
    ) as carriers (id, name, mode, rate_per_kg);

    create or replace table raw.warehouses as
    from (values
      (1, 'Rotterdam', 'NL', 9000), (2, 'Leipzig', 'DE', 14000), (3, 'Lyon', 'FR', 7500),
      (4, 'Zaragoza', 'ES', 6000), (5, 'Oslo', 'NO', 3500), (6, 'Poznan', 'PL', 8000)
    ) as warehouses (id, city, country, daily_capacity_kg);

    create or replace table raw.customers as
    select
      id::int as id,
      pick(['Amber', 'Birch', 'Cobalt', 'Delta', 'Ember', 'Fjord', 'Granite'], id, 'a') || ' '
        || pick(['Foods', 'Tools', 'Textiles', 'Medical', 'Books', 'Cycles'], id, 'b')
        || ' ' || id as name,
      'orders@customer' || id || '.example' as email,
      pick(['retail', 'retail', 'wholesale', 'marketplace'], id, 'segment') as segment,
      pick(['NL', 'DE', 'DE', 'FR', 'ES', 'NO', 'PL'], id, 'country') as country,
      case
        when id > 570 then 'CHURNED' when id > 540 then 'PAUSED' else 'ACTIVE'
      end as status,
      current_date - 120 - (draw(id, 'joined') * 1500)::int as joined_on
    from range(1, 601) as ids (id);

    create or replace table raw.shipments as
    with booked as (
      select
        id,
        -- Cubing makes a few customers ship most of the parcels, and some hardly any.
        1 + floor(pow(draw(id, 'customer'), 3) * 540)::int as customer_id,
        pick([1, 1, 1, 2, 2, 3, 4, 5, 5, 6], id, 'carrier') as carrier_id,
        pick([1, 1, 2, 2, 2, 3, 4, 5, 6], id, 'warehouse') as warehouse_id,
        pick(['express', 'standard', 'standard', 'standard', 'economy'], id, 'level') as service_level,
        pick(['NL', 'DE', 'DE', 'FR', 'FR', 'ES', 'NO', 'PL'], id, 'to') as destination_country,
        ({{ weight_factor | int }} * round(0.2 + exp(draw(id, 'weight') * 5), 2))::decimal(8, 2)
          as weight_kg,
        current_date - {{ 90 + more_days | int }}
          + to_seconds((id * 648 - draw(id, 'time') * 600)::int) as shipped_at,
        case service_level when 'express' then 20 when 'standard' then 56 else 115 end
          * (0.5 + pow(draw(id, 'transit'), 2)) as transit_hours,
        (current_date - {{ days_ago | int }})::timestamp as loaded_at
      from range(1, {{ 12001 + 133 * more_days | int }}) as ids (id)
    )
    select
      * exclude (transit_hours, loaded_at),
      case
        when shipped_at + to_hours(transit_hours::int) > loaded_at then 'in_transit'
        when draw(id, 'fate') < 0.004 then 'lost'
        when draw(id, 'fate') < 0.03 then 'returned'
        else 'delivered'
      end as status,
      if(status = 'delivered', shipped_at + to_hours(transit_hours::int), null) as delivered_at
    from booked
    where shipped_at <= loaded_at
  {% endcall %}
  {% do adapter.commit() %}
{% endmacro %}
