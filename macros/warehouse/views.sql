{# dbt creates a table's indexes just before it swaps the table in. #}
{% macro _keep_dependent_views(plan) %}
  {% do plan.update(create_indexes=create_indexes) %}
  {% do context.update(create_indexes=contract_guard._index_then_lock_views) %}
{% endmacro %}


{% macro _index_then_lock_views(relation) %}
  {% do context.contract_guard_plan.create_indexes(relation) %}
  {% do contract_guard._python('before_replacing') %}
  {{ return('') }}
{% endmacro %}


{% macro _before_publishing(plan) %}
  {% if plan.has_dependent_views and plan.materialization in ['view', 'seed'] %}
    {% do contract_guard._python('before_replacing') %}
  {% endif %}
  {% if plan.mode != 'direct' and contract_guard._python('begin_publishing', renames=plan.renames is true) %}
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
