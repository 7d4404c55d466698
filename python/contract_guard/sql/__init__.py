"""Building and parsing SQL, for a given dialect."""
