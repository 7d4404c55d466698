"""What differs by warehouse."""
