"""Any other adapter: standard SQL, dbt's own view of the catalog, and no transactions."""
