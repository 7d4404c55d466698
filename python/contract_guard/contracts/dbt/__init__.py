"""Reads what dbt itself says of a model, its columns, constraints and tests, as a contract."""
