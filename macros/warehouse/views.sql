{# dbt creates a table's indexes just before it swaps the table in. #}
{% macro _keep_dependent_views(plan) %}
  {% set state = context.contract_guard_state %}
  {% do state.update(create_indexes=create_indexes) %}
  {% do context.update(create_indexes=contract_guard._index_then_lock_views) %}
{% endmacro %}


{% macro _index_then_lock_views(relation) %}
  {% do context.contract_guard_state.create_indexes(relation) %}
  {% do contract_guard._python('before_replacing') %}
  {{ return('') }}
{% endmacro %}


{% macro _before_publishing(plan) %}
  {% set state = context.contract_guard_state %}
  {% if plan.has_dependent_views and plan.materialization in ['view', 'seed'] %}
    {% do contract_guard._python('before_replacing') %}
  {% endif %}
  {% if plan.publishing != 'direct' and contract_guard._python('begin_publishing', renames=state.renames is true) %}
    {% do adapter.cache_dropped(this) %}
    {% do context.update(drop_relation_if_exists=contract_guard._drop_if_cached) %}
  {% endif %}
{% endmacro %}


{# dbt would drop a backup that it never made. #}
{% macro _drop_if_cached(relation) %}
  {% if relation and load_cached_relation(relation) %}
    {% do adapter.drop_relation(relation) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
