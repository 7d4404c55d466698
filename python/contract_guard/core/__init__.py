"""Decisions, findings, errors, column types, and other values that every layer uses."""
