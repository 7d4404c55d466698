"""The stages that every operation goes through, from loading to the recorded decision."""
