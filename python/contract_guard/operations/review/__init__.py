"""Reviews each change set once, before its first member is published."""
