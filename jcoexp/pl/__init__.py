"""Plots. Each draws on ``ax``, or on a new pyplot figure, and returns the axes."""

from jcoexp.pl.canvas import panels, save
from jcoexp.pl.experiments import roc, sweep
from jcoexp.pl.fits import convergence, latent
from jcoexp.pl.networks import degree_violins, network_graph, network_heatmap
from jcoexp.pl.tissue import degree, edge, types

__all__ = [
    "convergence",
    "degree",
    "degree_violins",
    "edge",
    "latent",
    "network_graph",
    "network_heatmap",
    "panels",
    "roc",
    "save",
    "sweep",
    "types",
]
