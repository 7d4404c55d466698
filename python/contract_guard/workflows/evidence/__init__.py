"""Proves the ledger whole, exports it, and checks the live tables against it."""
