{% snapshot customer_history %}
{{ config(unique_key="id", strategy="check", check_cols=["status"]) }}
select id, status from {{ source('raw', 'customers') }}
{% endsnapshot %}
