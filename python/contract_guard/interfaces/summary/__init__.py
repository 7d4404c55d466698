"""A proposal's evidence, short enough for a person to read."""
