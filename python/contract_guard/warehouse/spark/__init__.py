"""Spark: no transactions, and tables whose rows cannot be changed in place."""
