"""Everything that looks at a proposal and reports findings. Nothing here decides."""
