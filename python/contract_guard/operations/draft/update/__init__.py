"""Brings existing contracts up to the columns that the working tree proposes."""
