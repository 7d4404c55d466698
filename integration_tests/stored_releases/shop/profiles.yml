shop:
  target: prod
  outputs:
    prod: {type: duckdb, path: warehouse.duckdb, threads: 4}
