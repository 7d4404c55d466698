{# dbt also renders hooks for parse, compile, test and docs, which must leave no trace. #}
{% macro _is_writing() %}
  {{ return(execute and flags.WHICH in ['build', 'run', 'seed', 'snapshot', 'clone']) }}
{% endmacro %}


{% macro _start_run() %}
  {% if contract_guard._is_writing() %}
    {% do contract_guard._python('start_run') %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro _end_run(results) %}
  {% if not contract_guard._is_writing() %}
    {{ return('') }}
  {% endif %}
  {% set failure = contract_guard._python('end_run', results) %}
  {{ return(contract_guard._failing_sql(failure) if failure else '') }}
{% endmacro %}
