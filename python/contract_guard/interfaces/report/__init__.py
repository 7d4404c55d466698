"""The ledger as one HTML file that works offline."""
