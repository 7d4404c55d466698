{# dbt revokes every grant that a model's `grants` config does not list. The roles that `init`
   prints have to go on reading the model, so dbt is not shown that they can. #}
{% macro default___keep_role_grants() %}
{% endmacro %}


{% macro postgres___keep_role_grants() %}
  {% if config.get('grants') %}
    {% do context.contract_guard_state.update(show_grants=get_show_grant_sql) %}
    {% do context.update(get_show_grant_sql=contract_guard._grants_of_others) %}
  {% endif %}
{% endmacro %}


{% macro _grants_of_others(relation) %}
  select * from ({{ context.contract_guard_state.show_grants(relation) }}) as granted
  where privilege_type <> 'SELECT' or grantee not in ('contract_guard_writer', 'contract_guard_check')
{% endmacro %}
