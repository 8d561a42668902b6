"""Tools that relate networks and modules to biology: terms, cell states, groups and survival."""
