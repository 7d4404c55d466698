{# Computes the rows once, out of readers' sight. Returns what to audit. #}
{% macro _stage(own, plan) %}
  {% set state = context.contract_guard_state %}
  {% if plan.publishing == 'view' %}
    {{ return('(\n' ~ sql ~ '\n)') }}
  {% endif %}
  {# dbt's own contract would round values and reject rows before the audit saw them. So it applies
     only as the stage is copied into place. #}
  {% set is_enforced = config.get('contract').enforced and not plan.gathers_batches %}
  {% do state.update(renames=plan.publishing == 'replace' and not is_enforced and contract_guard._can_rename(this)) %}
  {% if is_enforced %}
    {% do context.update(config=contract_guard._python('config_without', 'contract', config)) %}
  {% endif %}
  {% if config.get('location_root') %}
    {# The stage would share the live table's folder. #}
    {% do context.update(config=contract_guard._python('config_without', 'location_root', context.config)) %}
  {% endif %}
  {% if plan.materialization == 'seed' %}
    {% do contract_guard._stage_seed(plan) %}
  {% elif plan.gathers_batches %}
    {% do contract_guard._gather_batch(own, plan) %}
  {% elif plan.is_computed %}
    {% do state.update(code=create_table_as(false, state.stage, compiled_code, model.language)) %}
  {% else %}
    {% set is_temporary = model.language == 'sql' and not state.renames and plan.has_temporary_tables %}
    {% if is_temporary %}
      {% do state.update(stage=make_temp_relation(state.stage)) %}
    {% endif %}
    {% do state.update(code=create_table_as(is_temporary, state.stage, compiled_code, model.language)) %}
    {% call statement('stage', language=model.language, auto_begin=false) %}
      {{- state.code }}
    {%- endcall %}
  {% endif %}
  {% do context.update(config=config) %}
  {{ return(state.stage | string) }}
{% endmacro %}


{% macro _stage_seed(plan) %}
  {% set state = context.contract_guard_state %}
  {% set table = load_agate_table() %}
  {% do state.update(seed=table) %}
  {% do context.update(this=state.stage) %}
  {% do create_csv_table(model, table) %}
  {% if table.rows | length > 0 %}
    {% do load_csv_rows(model, table) %}
  {% endif %}
  {% do context.update(this=this) %}
{% endmacro %}


{# dbt's first batch of a rebuild replaces the table, and a later refusal could not bring the old
   rows back. So every batch goes to the stage, and the last one publishes it. #}
{% macro _gather_batch(own, plan) %}
  {% set state = context.contract_guard_state %}
  {% set is_first = plan.batch_number == 0 %}
  {% set query = sql if is_first or not sql else sql | replace(this | string, state.stage | string) %}
  {% do context.update(
    this=state.stage,
    sql=query,
    compiled_code=query or compiled_code,
    pre_hooks=[],
    post_hooks=[],
    create_indexes=contract_guard._nothing,
  ) %}
  {% do own() %}
  {% do adapter.cache_added(state.stage) %}
  {% do context.update(state.own_context, config=config) %}
{% endmacro %}


{% macro _nothing() %}
  {% do [varargs, kwargs] %}
  {{ return('') }}
{% endmacro %}
