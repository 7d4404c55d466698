"""Column lineage, and the downstream impact of a change."""
