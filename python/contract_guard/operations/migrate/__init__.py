"""Turns a breaking edit into a new model version, and removes the old one in the end."""
