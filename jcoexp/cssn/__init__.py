"""CSSN (Yu and Luo, 2021): a gene network for every cell of a spatial slice."""

from jcoexp.cssn.expression import Expression, type_moments
from jcoexp.cssn.learning import learned, pooled
from jcoexp.cssn.likelihood import log_likelihood
from jcoexp.cssn.model import (
    correlation,
    log_cpm,
    posterior,
    posterior_covariance,
    scatter,
    standardize,
)
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks, predict
from jcoexp.cssn.priors import Estimate, Prior, Tissue, fit, neighbourhood

PRIORS = {"auto": learned, "learned": learned, "pooled": pooled, "neighbourhood": neighbourhood}

__all__ = [
    "PRIORS",
    "Estimate",
    "Expression",
    "FactoredNetworks",
    "Neighbourhoods",
    "Prior",
    "Tissue",
    "correlation",
    "fit",
    "log_cpm",
    "log_likelihood",
    "posterior",
    "posterior_covariance",
    "predict",
    "scatter",
    "standardize",
    "type_moments",
]
