"""Step two: a prior for each cell, which makes its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jcoexp.cssn.expression import Expression, Standardizer, type_moments
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.devices import Backend
from jcoexp.errors import InputError
from jcoexp.pairs import to_triangle


class Prior(NamedTuple):
    """The prior mean of cell i's covariance is ``weights[i] @ components``."""

    weights: Any
    """Cells × components, non-negative, each row summing to one."""
    components: Any
    """Positive semi-definite covariances: components × genes × genes, or their triangles."""


@dataclass(frozen=True)
class Tissue:
    """What a prior may draw on."""

    expression: Expression
    standardizer: Standardizer
    type_covariances: np.ndarray
    """Types × pairs: triangles of Σ̂ₖ. ``jx.pairs.from_triangle`` makes squares of them."""
    neighbourhoods: Neighbourhoods
    backend: Backend

    @property
    def types(self) -> np.ndarray:
        """Each cell's type, numbered from 0."""
        return self.expression.types

    def composition(self) -> np.ndarray:
        """Cells × types: the proportions of types among each cell's neighbours."""
        return self.neighbourhoods.composition(self.types, self.backend)

    def standardized(self, cells: np.ndarray) -> np.ndarray:
        """Cells × genes: some cells' values, standardised within types; zeros if held out."""
        with self.backend.active():
            values = self.expression.standardized(self.standardizer, cells, self.backend.dtype)
        return values * self.expression.observed[cells, None]


def neighbourhood(tissue: Tissue) -> Prior:
    """The published prior: the types' covariances, weighted by their share of the neighbours."""
    return Prior(tissue.composition(), tissue.type_covariances)


PRIORS = {"neighbourhood": neighbourhood}


def fit(
    expression: Expression,
    neighbourhoods: Neighbourhoods,
    *,
    nu: Any = None,
    prior: Callable[[Tissue], Any] = neighbourhood,
    backend: Backend | None = None,
) -> FactoredNetworks:
    """Both steps of CSSN. ``nu`` is one number or one a cell, and by default 2G."""
    backend = backend or Backend.of()
    n_cells, n_genes = expression.values.shape
    nu = np.asarray(2 * n_genes if nu is None else nu, np.float64)
    if nu.shape not in {(), (n_cells,)}:
        raise InputError(f"nu has {nu.size} values for {n_cells} cells. Pass one, or one a cell.")
    if not (nu > n_genes + 1).all():
        raise InputError(
            f"nu must exceed the number of genes plus one, {n_genes + 1}, for the prior to have a "
            f"mean; found {nu.min():g}. The default is {2 * n_genes}."
        )
    standardizer, covariances = type_moments(expression, backend)
    tissue = Tissue(expression, standardizer, covariances, neighbourhoods, backend)
    weights, components = _checked(Prior(*backend.cast(tuple(prior(tissue)))), n_cells, n_genes)
    strength = np.full(n_cells, nu - n_genes - 1)
    return FactoredNetworks(expression, standardizer, weights, components, strength)


def _checked(prior: Prior, n_cells: int, n_genes: int) -> Prior:
    weights, components = prior
    if components.shape[1:] == (n_genes, n_genes):
        components = to_triangle(components)
    expected = (n_cells, len(components)), (len(components), n_genes * (n_genes + 1) // 2)
    if (weights.shape, components.shape) != expected:
        raise InputError(
            f"The prior returned weights of shape {weights.shape} and components of shape "
            f"{prior.components.shape}. They must be ({n_cells}, k) and (k, {n_genes}, {n_genes})."
        )
    if not (weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-4):
        raise InputError("The prior's weights must be non-negative and sum to one in each cell.")
    if not np.isfinite(components.sum()):
        raise InputError(
            "The covariances are not finite. Either the prior returned NaN, or the values are too "
            "large to square: rescale them, or pass precision='float64'."
        )
    return Prior(weights, components)
