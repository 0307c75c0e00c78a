"""The TaskGroups that users write, with their constraints, handlers and settings."""
