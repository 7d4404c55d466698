logistics:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: logistics.duckdb
      threads: 4
      settings:
        TimeZone: UTC
