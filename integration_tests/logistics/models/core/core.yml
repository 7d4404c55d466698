version: 2

models:
  - name: fct_shipments
    description: One row for each shipment.
    columns:
      - name: shipment_id
        data_tests: [unique, not_null]
      - name: revenue_eur
        data_tests: [not_null]
