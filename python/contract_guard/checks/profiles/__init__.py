"""Measures rows, and learns from earlier measurements what to expect."""
