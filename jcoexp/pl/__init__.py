"""Plots. Each draws on ``ax``, or on a new pyplot figure, and returns the axes."""

from jcoexp.pl.canvas import panels, save
from jcoexp.pl.experiments import comparison, roc, sweep
from jcoexp.pl.fits import convergence, latent, model_choice, module_heatmap
from jcoexp.pl.hubs import hub_network
from jcoexp.pl.loadings import programs, usages
from jcoexp.pl.networks import degree_violins, network_graph, network_heatmap
from jcoexp.pl.rewired import rewired_module, rewiring
from jcoexp.pl.states import markers, score_means, score_violins, umap
from jcoexp.pl.tables import enrichment, module_dendrogram, module_similarity, survival
from jcoexp.pl.tissue import degree, edge, foreign_share, module, types, values

__all__ = [
    "comparison",
    "convergence",
    "degree",
    "degree_violins",
    "edge",
    "enrichment",
    "foreign_share",
    "hub_network",
    "latent",
    "markers",
    "model_choice",
    "module",
    "module_dendrogram",
    "module_heatmap",
    "module_similarity",
    "network_graph",
    "network_heatmap",
    "panels",
    "programs",
    "rewired_module",
    "rewiring",
    "roc",
    "save",
    "score_means",
    "score_violins",
    "survival",
    "sweep",
    "types",
    "umap",
    "usages",
    "values",
]
