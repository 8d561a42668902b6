"""The commands that analyse and report a result."""
