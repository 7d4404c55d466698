"""What a user can ask for. Each says how it stages and publishes, and the pipeline decides."""
