"""Reviews a change and audits its rows."""
