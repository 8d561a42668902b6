"""Preparing data: filters, and clusters where there are no labels."""
