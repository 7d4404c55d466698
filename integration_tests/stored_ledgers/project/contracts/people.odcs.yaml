apiVersion: v3.2.0
kind: DataContract
id: test.people
version: 1.0.0
schema:
  - name: people
    properties:
      - name: id
        logicalType: integer
        primaryKey: true
      - name: status
        logicalType: string
        required: true
        enum: [{value: active}, {value: paused}, {value: churned}, {value: gone}]
