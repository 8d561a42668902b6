"""Plots. Each draws on ``ax``, or on a new pyplot figure, and returns the axes."""

from jcoexp.pl.canvas import panels, save
from jcoexp.pl.fits import convergence, latent
from jcoexp.pl.tissue import degree, edge, types

__all__ = ["convergence", "degree", "edge", "latent", "panels", "save", "types"]
