"""Tools that find gene modules, and take them to other data."""
