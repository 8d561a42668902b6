"""Whole analyses: experiment configs, sweeps and the demo."""
