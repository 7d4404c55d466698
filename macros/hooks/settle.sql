{# The one post-hook that dbt's own materialization sees. The rows are in place and not yet
   committed, so this is the last moment at which a refusal can undo them. #}
{% macro _settle() %}
  {% set plan = context.contract_guard_plan %}
  {% if plan.has_dependent_views %}
    {% do contract_guard._python('restore_views') %}
  {% endif %}
  {% if plan.mode != 'direct' %}
    {% do context.update(plan.own_context) %}
    {% do contract_guard._python('audit_published') %}
    {% if plan.post_hooks %}
      {% do contract_guard._python('before_hooks', late=false) %}
      {% do run_hooks(plan.post_hooks, inside_transaction=true) %}
      {% do contract_guard._python('after_hooks') %}
      {% do contract_guard._python('begin', after_hooks=true) %}
    {% endif %}
  {% endif %}
  {% do contract_guard._write_trace() %}
  {{ return('') }}
{% endmacro %}


{% macro _settle_hook() %}
  {{ return({'sql': '{{ contract_guard._settle() }}', 'transaction': true}) }}
{% endmacro %}


{% macro _write_trace() %}
  {% set statements = contract_guard._python('accept') %}
  {% if statements %}
    {% do adapter.execute(statements | join(';\n'), auto_begin=true) %}
  {% endif %}
{% endmacro %}


{% macro _run_late_hooks(plan, published) %}
  {% do contract_guard._python('before_hooks', late=true, is_table=published.is_table) %}
  {% for hook in plan.late_hooks %}
    {% if hook.transaction %}
      {% do contract_guard._python('begin') %}
    {% endif %}
    {% do run_hooks([hook], inside_transaction=hook.transaction) %}
    {% if hook.transaction %}
      {% do contract_guard._python('begin', after_hooks=true) %}
      {% do adapter.commit() %}
    {% endif %}
  {% endfor %}
  {% do contract_guard._python('after_hooks') %}
{% endmacro %}
