{# Has dbt's own materialization call the guard where it would run its hooks. That spares dbt
   compiling a hook for every model. #}
{% macro _take_over_hooks(plan, pre_hooks, post_hooks) %}
  {% set state = context.contract_guard_state %}
  {% do state.update(run_hooks=run_hooks) %}
  {% do context.update(pre_hooks=pre_hooks, post_hooks=post_hooks, run_hooks=contract_guard._run_hooks) %}
{% endmacro %}


{% macro _run_hooks(hooks, inside_transaction=true) %}
  {% set state = context.contract_guard_state %}
  {% set plan = context.contract_guard_plan %}
  {% set own = hooks | reject('string') | list %}
  {% if own %}
    {% do state.run_hooks(own, inside_transaction=inside_transaction) %}
  {% endif %}
  {% if inside_transaction and 'enforce' in hooks %}
    {% do contract_guard.enforce() %}
  {% elif inside_transaction and 'before_commit' in hooks %}
    {% do contract_guard._before_commit(plan) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{# The rows are in place and not yet committed, so this is the last moment at which a refusal can
   undo them. #}
{% macro _before_commit(plan) %}
  {% set state = context.contract_guard_state %}
  {% if plan.publishing == 'direct' or not plan.post_hooks %}
    {% do contract_guard._python('before_commit') %}
    {{ return('') }}
  {% endif %}
  {% do context.update(state.own_context) %}
  {% do contract_guard._python('restore_views') %}
  {% do contract_guard._python('audit_published') %}
  {% do contract_guard._python('before_hooks', late=false) %}
  {% do run_hooks(plan.post_hooks, inside_transaction=true) %}
  {% do contract_guard._python('after_hooks') %}
  {% do contract_guard._python('begin', after_hooks=true) %}
  {% do contract_guard._python('accept') %}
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
