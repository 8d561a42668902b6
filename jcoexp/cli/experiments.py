"""The commands for configs and hardware."""
