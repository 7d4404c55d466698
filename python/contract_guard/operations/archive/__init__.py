"""Moves the decisions that nothing needs any more from the ledger to an archive."""
