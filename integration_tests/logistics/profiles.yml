logistics:
  target: prod
  outputs:
    prod: &prod
      type: duckdb
      path: logistics.duckdb
      threads: 4
      settings:
        TimeZone: UTC
    ci:
      <<: *prod
      schema: ci
