apiVersion: v3.2.0
kind: DataContract
id: logistics.customers
version: 1.2.0
status: active
team:
  name: Customer Success
  members:
    - {username: success@logistics.example, role: Owner}
schema:
  - name: dim_customers
    properties:
      - {name: customer_id, logicalType: integer, primaryKey: true}
      - {name: customer_name, logicalType: string, required: true}
      - name: email
        logicalType: string
        logicalTypeOptions: {format: email}
        classification: restricted
        unique: true
      - name: segment
        logicalType: string
        enum: [{value: retail}, {value: wholesale}, {value: marketplace}]
      - {name: customer_country, physicalType: char(2), required: true}
      - name: customer_status
        logicalType: string
        required: true
        enum: [{value: active}, {value: paused}, {value: churned}]
      - {name: joined_on, logicalType: date, required: true}
      - {name: last_shipped_on, logicalType: date}
