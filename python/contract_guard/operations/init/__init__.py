"""Wires a dbt project to the guard, and takes the guard out again."""
