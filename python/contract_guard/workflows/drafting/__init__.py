"""Writes first contracts from what dbt and the warehouse already know."""
