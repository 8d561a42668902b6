"""The steps of the fit, and the algorithm that they make."""
