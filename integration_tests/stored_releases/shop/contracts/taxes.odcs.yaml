apiVersion: v3.2.0
kind: DataContract
id: shop.taxes
version: 1.0.0
schema:
  - name: taxes
    properties: [{name: id, primaryKey: true}, {name: amount, logicalTypeOptions: {minimum: 1}}]
