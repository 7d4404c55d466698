"""Proves the ledger whole, and exports it as evidence."""
