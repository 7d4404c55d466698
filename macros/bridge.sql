{# The only caller of Python. Each step is a method in dbt_contract_guard/bridge.py. #}
{% macro _python(step) %}
  {% if modules.contract_guard is not defined %}
    {% do exceptions.raise_compiler_error(
      "The contract_guard plugin is not installed beside dbt, or cannot work with this dbt, so "
      ~ "no contract can be checked and nothing may be built. Install the Python package "
      ~ "dbt-contract-guard with pip, into the environment that runs dbt."
    ) %}
  {% endif %}
  {{ return(modules.contract_guard(step, builtins.ref, *varargs, **kwargs)) }}
{% endmacro %}
