apiVersion: v3.2.0
kind: DataContract
id: shop.customers
version: 1.0.0
schema:
  - name: customers
    customProperties: [{property: maxRowsPerWrite, value: 5}]
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - name: email
        logicalType: string
        logicalTypeOptions: {format: email}
        classification: restricted
        customProperties: [{property: immutable, value: true}]
      - {name: status, enum: [{value: active}, {value: paused}]}
