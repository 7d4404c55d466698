"""The side of the guard that runs inside dbt."""
