name: logistics
version: "1.0.0"
profile: logistics

flags:
  send_anonymous_usage_stats: false

models:
  logistics:
    +materialized: table
    staging:
      +materialized: view
    jobs:
      finance: {+meta: {owner: Finance}}
      operations: {+meta: {owner: Operations}}
      partners: {+meta: {owner: Partnerships}}
      customers: {+meta: {owner: Customer Success}}
