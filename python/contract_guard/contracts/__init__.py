"""Reads contract files into frozen `Contract` values."""
