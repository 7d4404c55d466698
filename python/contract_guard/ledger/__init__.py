"""The tables that hold decisions and accepted state."""
