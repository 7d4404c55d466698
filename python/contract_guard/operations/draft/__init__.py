"""Writes first contracts from dbt's YAML, its tests and the warehouse's column types."""
