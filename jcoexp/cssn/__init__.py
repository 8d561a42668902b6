"""CSSN (Yu and Luo, 2021): a gene network for every cell of a spatial slice."""

from jcoexp.cssn.estimator import METHODS, Fitted, Method, adaptive, estimate, paper
from jcoexp.cssn.model import (
    correlation,
    log_cpm,
    log_marginal,
    posterior,
    posterior_covariance,
    standardize,
)
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks, predict
from jcoexp.cssn.normalize import NORMALIZERS, Expression
from jcoexp.cssn.priors import PRIORS, Estimate, Prior, learned, neighbourhood, pooled
from jcoexp.cssn.threshold import by_fdr
from jcoexp.cssn.tissue import Tissue

__all__ = [
    "METHODS",
    "NORMALIZERS",
    "PRIORS",
    "Estimate",
    "Expression",
    "FactoredNetworks",
    "Fitted",
    "Method",
    "Neighbourhoods",
    "Prior",
    "Tissue",
    "adaptive",
    "by_fdr",
    "correlation",
    "estimate",
    "learned",
    "log_cpm",
    "log_marginal",
    "neighbourhood",
    "paper",
    "pooled",
    "posterior",
    "posterior_covariance",
    "predict",
    "standardize",
]
