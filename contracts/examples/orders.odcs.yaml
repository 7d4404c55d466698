# One of most kinds of rule. docs/contracts.md has them all.
apiVersion: v3.2.0
kind: DataContract
id: shop.orders
version: 1.0.0
status: active
team:
  name: Checkout
  members:
    - {username: checkout@shop.example, role: Owner}
schema:
  - name: orders
    properties:
      - {name: order_id, physicalType: bigint, primaryKey: true}
      - name: customer_id
        logicalType: integer
        required: true
        relationships: [{to: customers.customer_id}]
      - name: status
        logicalType: string
        enum: [{value: placed}, {value: shipped}, {value: returned}]
      - name: total
        physicalType: decimal(12,2)
        logicalType: number
        logicalTypeOptions: {minimum: 0}
      - name: email
        logicalType: string
        logicalTypeOptions: {format: email}
        classification: restricted # its values are masked in findings
        quality:
          - {metric: nullValues, unit: percent, mustBeLessThan: 5, severity: warning}
      - name: lines
        logicalType: array
        logicalTypeOptions: {minItems: 1}
        items:
          logicalType: object
          properties:
            - {name: sku, logicalType: string, required: true}
            - {name: quantity, logicalType: integer, logicalTypeOptions: {minimum: 1}}
      - {name: placed_at, logicalType: timestamp, required: true}
    quality:
      - {metric: rowCount, mustBeGreaterThan: 0}
      - type: sql
        query: select count(*) from {object} where placed_at > current_date + 1
        mustBe: 0
slaProperties:
  - {property: latency, value: 6, unit: h, element: orders.placed_at}
