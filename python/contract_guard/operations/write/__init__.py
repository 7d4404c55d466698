"""A direct write: a statement or some rows, checked and committed in one transaction."""
