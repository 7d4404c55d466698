name: shop
version: "1.0.0"
profile: shop
vars:
  lowest_total: 0
models:
  shop:
    +materialized: table
