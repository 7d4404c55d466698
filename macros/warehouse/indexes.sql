{# DuckDB fails a query on duckdb_indexes() in any transaction that overlaps the rename of an
   indexed table, and dbt runs one for every table that it replaces. An audit makes overlaps
   likelier, so the query is left out for tables that have no index. #}
{% macro _skip_needless_index_lookups(plan) %}
  {% set state = context.contract_guard_state %}
  {% if drop_indexes_on_relation is defined %}
    {% do state.update(drop_indexes=drop_indexes_on_relation) %}
    {% do context.update(drop_indexes_on_relation=contract_guard._drop_indexes_if_any) %}
  {% endif %}
{% endmacro %}


{% macro _drop_indexes_if_any(relation) %}
  {% set query %}
    select 1 from duckdb_tables()
    where index_count > 0 and table_name = '{{ dbt.escape_single_quotes(relation.identifier) }}'
  {% endset %}
  {% if run_query(query) | length > 0 %}
    {% do context.contract_guard_state.drop_indexes(relation) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
