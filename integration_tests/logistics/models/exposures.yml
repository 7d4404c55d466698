version: 2

exposures:
  - name: month_end_close
    label: Month-end close
    type: dashboard
    owner: {name: Finance, email: finance@logistics.example}
    depends_on:
      - ref('month_end_report')
      - ref('carrier_accruals')
    config:
      meta:
        referenced_columns: [{column_name: month}, {column_name: revenue_eur}, {column_name: cost_eur}]
        contract_guard:
          criticality: critical
          sla: ready by 06:00 on the first working day
          expected_types: {revenue_eur: decimal, cost_eur: decimal}

  - name: shipment_tracking
    label: Shipment tracker
    type: application
    owner: {name: Operations, email: operations@logistics.example}
    depends_on:
      - ref('shipment_tracker')
    config:
      meta:
        referenced_columns: [{column_name: shipment_id}, {column_name: carrier_name}, {column_name: status}]
        contract_guard:
          criticality: high
          sla: at most 1 hour behind

  - name: partner_feed
    label: Nightly feed to carriers
    type: application
    owner: {name: Partnerships, email: partners@logistics.example}
    depends_on:
      - ref('partner_shipment_feed')
