sources:
  - name: raw
    tables: [{name: customers}, {name: orders}, {name: calls}, {name: rates}, {name: stock}]

models:
  - name: revenue
    config:
      contract: {enforced: true}
      meta: {owner: Finance}
    constraints: [{type: check, expression: total >= 0}]
    columns:
      - name: customer_id
        data_type: integer
        constraints: [{type: not_null}, {type: primary_key}]
        data_tests:
          - unique
          - relationships:
              arguments: {to: "source('raw', 'customers')", field: id}
      - name: currency
        data_type: varchar(3)
        data_tests:
          - accepted_values:
              arguments: {values: [EUR, NOK]}
              config: {where: total > 0, error_if: ">1"}
      - name: total
        data_type: decimal(12, 2)
        data_tests:
          - not_null:
              config: {severity: warn}

exposures:
  - name: month_end
    type: dashboard
    owner: {name: Finance}
    depends_on: ["ref('revenue')", "ref('fees')"]
    config:
      meta:
        referenced_columns: [{column_name: total}, {column_name: amount}]
        contract_guard: {criticality: high, sla: "06:00"}
