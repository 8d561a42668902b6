"""The commands that export a result."""
