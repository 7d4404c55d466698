{% macro _keep_copy(relation, copy) %}
  {% do adapter.execute('create temporary table ' ~ copy ~ ' as select * from ' ~ relation) %}
{% endmacro %}


{# In place where the columns still match, which keeps the table's constraints and indexes. #}
{% macro _restore(relation, copy, is_same_shape) %}
  {% call statement('restore') %}
    {% if is_same_shape %}
      delete from {{ relation }};
      insert into {{ relation }} select * from {{ copy }}
    {% else %}
      drop table if exists {{ relation }};
      create table {{ relation }} as select * from {{ copy }}
    {% endif %}
  {% endcall %}
{% endmacro %}
