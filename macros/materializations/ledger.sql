{# The run's start creates the ledger's tables and the guard appends to them, so "building" one
   must never write to it: not under --full-refresh, --empty or any other materialization. #}
{% materialization contract_guard_ledger, default %}
  {{ return(contract_guard._expose_ledger_table()) }}
{% endmaterialization %}


{% macro _expose_ledger_table() %}
  {% set place = [this.database or '', this.schema, this.identifier] | map('lower') | list %}
  {% set is_moved = place != [target.get('database') or '', target.schema, model.name] | map('lower') | list %}
  {% set relation = this.incorporate(type='view' if is_moved or model.name == 'decision_changes' else 'table') %}
  {% if is_moved %}
    {# The project's naming rules put the model elsewhere, so ref() gets a view. #}
    {% call statement('main') %}
      create or replace view {{ relation }} as {{ contract_guard._ledger_query() }}
    {% endcall %}
  {% else %}
    {% do store_raw_result('main', message='OK', code='OK', rows_affected=0) %}
  {% endif %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=false) %}
  {% do persist_docs(relation, model) %}
  {% do contract_guard._python('begin') %}
  {% do adapter.commit() %}
  {{ return({'relations': [relation]}) }}
{% endmacro %}


{% macro _ledger_query() %}
  {% set relation = api.Relation.create(target.get('database'), target.schema, model.name) %}
  {{ return('select * from ' ~ relation) }}
{% endmacro %}
