"""Tools that fit, test and summarise the networks of cells."""
