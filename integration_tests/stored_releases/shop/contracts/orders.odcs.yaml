apiVersion: v3.2.0
kind: DataContract
id: shop.orders
version: 1.0.0
team:
  name: Checkout
  members: [{username: checkout@shop.example, role: Owner}]
schema:
  - name: orders
    properties:
      - {name: id, physicalType: int, primaryKey: true}
      - {name: customer_id, logicalType: integer, required: true, relationships: [{to: customers.id}]}
      - name: total
        physicalType: decimal(12,2)
        logicalType: number
        logicalTypeOptions: {exclusiveMinimum: 0, maximum: 5000, multipleOf: 0.05}
      - name: code
        physicalType: varchar(8)
        unique: true
        logicalTypeOptions: {pattern: '^A-\d+$', minLength: 3}
      - name: country
        relationships: [{to: countries.code}]
        quality:
          - {metric: nullValues, unit: percent, mustBeLessThan: 5, severity: warning}
          - {metric: missingValues, arguments: {missingValues: [n/a]}, mustBe: 0}
          - {metric: invalidValues, arguments: {validValues: [DE, NO]}, mustBeBetween: [0, 1]}
      - {name: due_on, physicalType: varchar, logicalType: date, logicalTypeOptions: {format: yyyy-MM-dd}}
      - name: placed_at
        logicalType: timestamp
        logicalTypeOptions: {timezone: false, defaultTimezone: Europe/Berlin}
      - {name: tags, logicalType: array, logicalTypeOptions: {uniqueItems: true, maxItems: 3}}
      - {name: embedding, logicalType: vector, logicalTypeOptions: {dimensions: 2, normalized: true}}
      - name: lines
        logicalType: array
        items:
          logicalType: object
          logicalTypeOptions: {minProperties: 1}
          properties:
            - {name: sku, logicalType: string, required: true}
            - {name: quantity, logicalType: integer, logicalTypeOptions: {minimum: 1}}
      - {name: options, logicalType: map}
    quality:
      - {metric: rowCount, mustBeGreaterThan: 0}
      - {metric: duplicateValues, arguments: {properties: [customer_id, code]}, mustBe: 0}
      - {name: no refunds, type: sql, query: "select count(*) from {object} where total < 0", mustBe: 0}
      - {type: text, description: Totals match the bank's statement.}
slaProperties:
  - {property: latency, value: 100, unit: y, element: orders.placed_at}
  - {property: timeOfAvailability, value: "06:00", element: orders.placed_at}
