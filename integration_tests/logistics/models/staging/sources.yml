version: 2

sources:
  - name: raw
    description: Loaded from the transport system. `dbt run-operation load_raw` generates it.
    tables:
      - name: customers
      - name: carriers
      - name: warehouses
      - name: shipments
