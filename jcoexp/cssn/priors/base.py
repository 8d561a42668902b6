"""What a prior returns, and the published one."""

from typing import NamedTuple

from jaxtyping import ArrayLike, Float

from jcoexp.cssn.tissue import Tissue


class Prior(NamedTuple):
    """The prior mean of cell i's covariance is ``weights[i] @ components``."""

    weights: Float[ArrayLike, "cells components"]
    """Non-negative, each row summing to one."""
    components: Float[ArrayLike, "components *pairs"]
    """Positive semi-definite covariances: components × genes × genes, or their triangles."""


class Estimate(NamedTuple):
    """A `Prior` that also says how well it is known, for thresholds and credible intervals."""

    weights: Float[ArrayLike, "cells components"]
    components: Float[ArrayLike, "components *pairs"]
    errors: Float[ArrayLike, "components *pairs"]
    """The variance of the error in each entry of ``components``."""


def neighbourhood(tissue: Tissue) -> Prior:
    """The published prior: the types' covariances, weighted by their share of the neighbours."""
    return Prior(tissue.composition(), tissue.type_covariances)
