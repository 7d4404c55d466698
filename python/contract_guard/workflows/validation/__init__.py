"""Runs the code in force and the proposed code on the same inputs, and compares them."""
