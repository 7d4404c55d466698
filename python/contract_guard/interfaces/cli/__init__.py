"""The `contract-guard` command."""
