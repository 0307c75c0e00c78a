"""SQL sessions, tokens, scripts and translation. ``dialects`` has one module for each database."""
