"""How dbt and people reach the workflows."""
