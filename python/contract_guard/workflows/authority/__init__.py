"""What is in force, who may change it, and how a change is approved and undone."""
