{# A statement that fails with this message. Unlike an exception in on-run-end, it lets dbt
   write its results. #}
{% macro _failing_sql(message) %}
  {{ return(adapter.dispatch('guard_failing_sql', 'contract_guard')(message)) }}
{% endmacro %}

{% macro default__guard_failing_sql(message) %}
  {% do exceptions.raise_compiler_error(message) %}
{% endmacro %}

{% macro duckdb__guard_failing_sql(message) %}
  {{ return("set variable refused = error('" ~ dbt.escape_single_quotes(message) ~ "')") }}
{% endmacro %}

{% macro postgres__guard_failing_sql(message) %}
  {% set body = "begin raise exception '%', '" ~ dbt.escape_single_quotes(message) ~ "'; end" %}
  {{ return("do '" ~ dbt.escape_single_quotes(body) ~ "'") }}
{% endmacro %}
