apiVersion: v3.2.0
kind: DataContract
id: shop.tables
version: 1.0.0
schema:
  - name: calls
    properties:
      - {name: id, primaryKey: true}
      - name: channel
        enum: [{value: phone}, {value: unknown}]
        customProperties:
          - {property: valueMapping, value: {telephone: phone}}
          - {property: defaultValue, value: unknown}
          - {property: onViolation, value: quarantine}
  - name: countries
    properties: [{name: code, primaryKey: true}, {name: name, required: true}]
  - name: customer_history
    customProperties: [{property: extraColumns, value: allow}]
    properties: [{name: id, required: true}]
  - name: stg_orders
    properties: [{name: id, unique: true}, {name: customer_id}, {name: total}]
  - name: prices
    properties: &amounts
      - {name: id, primaryKey: true}
      - {name: amount, logicalTypeOptions: {minimum: 1}}
  - {name: fees, properties: *amounts}
  - {name: stock, properties: *amounts}
