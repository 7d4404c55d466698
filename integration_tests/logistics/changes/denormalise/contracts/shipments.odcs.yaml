apiVersion: v3.2.0
kind: DataContract
id: logistics.shipments
version: 3.0.0
status: active
team:
  name: Data Platform
  members:
    - {username: data@logistics.example, role: Owner}
schema:
  - name: fct_shipments
    properties:
      - {name: shipment_id, physicalType: bigint, primaryKey: true}
      - {name: customer_name, logicalType: string, required: true}
      - {name: carrier_name, logicalType: string, required: true}
      - {name: warehouse_city, logicalType: string, required: true}
      - {name: service_level, logicalType: string, required: true}
      - name: destination_country
        logicalType: string
        logicalTypeOptions: {pattern: '^[A-Z]{2}$'}
      - name: status
        logicalType: string
        required: true
        enum: [{value: in_transit}, {value: delivered}, {value: returned}, {value: lost}]
      - name: weight_kg
        logicalType: number
        logicalTypeOptions: {exclusiveMinimum: 0, maximum: 1000}
      - {name: shipped_at, logicalType: timestamp, required: true}
      - name: delivered_at
        logicalType: timestamp
        quality:
          - {metric: nullValues, unit: percent, mustBeLessThan: 15}
      - {name: promised_at, logicalType: timestamp, required: true}
      - {name: is_late, logicalType: boolean}
      - {name: cost_eur, physicalType: "decimal(12,2)", required: true}
      - {name: revenue_eur, physicalType: "decimal(12,2)", required: true}
    quality:
      - {metric: rowCount, mustBeGreaterThan: 10000}
      - id: delivered_after_shipping
        type: sql
        query: select count(*) from {object} where delivered_at < shipped_at
        mustBe: 0

  - name: booked_shipments
    physicalName: raw.shipments
    customProperties:
      - {property: extraColumns, value: allow}
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - name: service_level
        logicalType: string
        relationships: [{to: service_levels.service_level}]

  - name: service_levels
    properties:
      - {name: service_level, logicalType: string, primaryKey: true}
      - name: promised_days
        logicalType: integer
        logicalTypeOptions: {minimum: 1}
      - {name: price_factor, logicalType: number, required: true}

slaProperties:
  - {property: latency, value: 3, unit: d, element: fct_shipments.shipped_at}
