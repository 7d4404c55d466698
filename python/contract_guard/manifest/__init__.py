"""dbt's nodes, configs, hooks and tests, and the fingerprints of their code."""
