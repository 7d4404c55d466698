{# Computes the rows once, out of readers' sight. Returns what to audit. #}
{% macro _stage(own, plan) %}
  {% if plan.mode == 'view' %}
    {{ return('(\n' ~ sql ~ '\n)') }}
  {% endif %}
  {# dbt's own contract would round values and reject rows before the audit saw them. So it applies
     only as the stage is copied into place. #}
  {% set is_enforced = config.get('contract').enforced and not plan.accumulates %}
  {% do plan.update(renames=plan.mode == 'replace' and not is_enforced and contract_guard._can_rename(this)) %}
  {% if is_enforced %}
    {% do context.update(config=contract_guard._python('config_without', 'contract', config)) %}
  {% endif %}
  {% if config.get('location_root') %}
    {# The stage would share the live table's folder. #}
    {% do context.update(config=contract_guard._python('config_without', 'location_root', context.config)) %}
  {% endif %}
  {% if plan.materialization == 'seed' %}
    {% do contract_guard._stage_seed(plan) %}
  {% elif plan.accumulates %}
    {% do contract_guard._gather_batch(own, plan) %}
  {% else %}
    {% set is_temporary = model.language == 'sql' and not plan.renames and plan.has_temporary_tables %}
    {% if is_temporary %}
      {% do plan.update(stage=make_temp_relation(plan.stage)) %}
    {% endif %}
    {% do plan.update(code=create_table_as(is_temporary, plan.stage, compiled_code, model.language)) %}
    {% call statement('stage', language=model.language, auto_begin=false) %}
      {{- plan.code }}
    {%- endcall %}
  {% endif %}
  {% do context.update(config=config) %}
  {{ return(plan.stage | string) }}
{% endmacro %}


{% macro _stage_seed(plan) %}
  {% set table = load_agate_table() %}
  {% do plan.update(seed=table) %}
  {% do context.update(this=plan.stage) %}
  {% do create_csv_table(model, table) %}
  {% if table.rows | length > 0 %}
    {% do load_csv_rows(model, table) %}
  {% endif %}
  {% do context.update(this=this) %}
{% endmacro %}


{# dbt's first batch of a rebuild replaces the table, and a later refusal could not bring the old
   rows back. So every batch goes to the stage, and the last one publishes it. #}
{% macro _gather_batch(own, plan) %}
  {% set is_first = plan.batch_number == 0 %}
  {% set query = sql if is_first or not sql else sql | replace(this | string, plan.stage | string) %}
  {% do context.update(
    this=plan.stage,
    sql=query,
    compiled_code=query or compiled_code,
    pre_hooks=[],
    post_hooks=[],
    create_indexes=contract_guard._nothing,
  ) %}
  {% do own() %}
  {% do adapter.cache_added(plan.stage) %}
  {% do context.update(plan.own_context, config=config) %}
{% endmacro %}


{% macro _nothing() %}
  {% do [varargs, kwargs] %}
  {{ return('') }}
{% endmacro %}
