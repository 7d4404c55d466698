"""Postgres: transactions, many sessions, and views that are bound to their tables."""
