"""Compiles a contract's rules to SQL, one file a rule family."""
