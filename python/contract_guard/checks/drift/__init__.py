"""Stops a build whose figures depart from those of the earlier ones."""
