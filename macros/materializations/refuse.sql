{# Runs a step. If it fails for any reason: undo, write the trace, and only then raise, since
   raising would roll the trace back. #}
{% macro _or_refuse(step) %}
  {% set attempt = contract_guard._python('attempt', step, *varargs) %}
  {% if not attempt.failed %}
    {{ return(attempt.value) }}
  {% endif %}
  {% set undone = contract_guard._python('attempt', contract_guard._undo) %}
  {% if undone.failed %}
    {% do log('contract_guard could not clean up after ' ~ this ~ ': ' ~ undone.cause, info=true) %}
  {% endif %}
  {% do contract_guard._python('fail', attempt.cause, is_restored=undone.get('value') is true) %}
{% endmacro %}


{# True if it put back rows that a late post-hook had changed. #}
{% macro _undo() %}
  {% do contract_guard._python('roll_back') %}
  {% set plan = context.get('contract_guard_plan', {}) %}
  {% do context.update(plan.get('own_context', {})) %}
  {% if plan.stage %}
    {% do contract_guard._drop_stage(plan.stage) %}
  {% endif %}
  {% if plan.kept %}
    {% set is_same_shape = contract_guard._python('has_shape_of', plan.kept | string) %}
    {% do contract_guard._python('begin') %}
    {% do contract_guard._restore(plan.own_context.this, plan.kept, is_same_shape) %}
    {% do adapter.commit() %}
  {% endif %}
  {{ return(true if plan.kept else false) }}
{% endmacro %}
