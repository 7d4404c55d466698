"""Whether the models, tests and exposures that read a model still work after its change."""
