"""One module for each component: its settings, their checks, its columns and its work."""
