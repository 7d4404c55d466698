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
  {% do contract_guard._python('fail', attempt.cause) %}
{% endmacro %}


{% macro _undo() %}
  {% do contract_guard._python('roll_back') %}
  {% set state = context.get('contract_guard_state', {}) %}
  {% do context.update(state.get('own_context', {})) %}
  {% if state.stage %}
    {% do contract_guard._python('drop_stage', state.stage | string) %}
  {% endif %}
{% endmacro %}
