"""DuckDB: one process, transactions, and a catalog that one query reads."""
