"""Runs the deployed code and the proposed code on the same inputs, and compares the rows."""
