"""Direct writes: inserts, updates and deletes that do not come from a build."""
