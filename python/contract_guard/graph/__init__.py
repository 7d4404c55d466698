"""The project's assets and who depends on whom."""
