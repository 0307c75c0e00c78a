"""What the tasks of a Conductor workflow do."""
