"""Priors: each takes a `Tissue`, and gives every cell the mean of its covariance."""

from jcoexp.cssn.priors.base import Estimate, Prior, neighbourhood
from jcoexp.cssn.priors.learned import learned, pooled

PRIORS = {"learned": learned, "pooled": pooled, "neighbourhood": neighbourhood}

__all__ = ["PRIORS", "Estimate", "Prior", "learned", "neighbourhood", "pooled"]
