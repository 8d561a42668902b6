"""Step two: a prior for each cell, which makes its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jcoexp.cssn.expression import Expression, Standardizer, type_moments
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.devices import Backend, processes
from jcoexp.errors import InputError
from jcoexp.pairs import to_triangle


class Prior(NamedTuple):
    """The prior mean of cell i's covariance is ``weights[i] @ components``."""

    weights: Any
    """Cells × components, non-negative, each row summing to one."""
    components: Any
    """Positive semi-definite covariances: components × genes × genes, or their triangles."""


class Estimate(NamedTuple):
    """A `Prior` that also says how well it is known, for thresholds and credible intervals."""

    weights: Any
    components: Any
    errors: Any
    """The variance of the error in each entry of ``components``."""


@dataclass(frozen=True)
class Tissue:
    """What a prior may draw on."""

    expression: Expression
    standardizer: Standardizer
    type_covariances: np.ndarray
    """Types × pairs: triangles of Σ̂ₖ. ``jx.pairs.from_triangle`` makes squares of them."""
    neighbourhoods: Neighbourhoods
    backend: Backend
    draw: np.ndarray
    """A uniform number for each cell, which orders the cells of every sample."""

    @classmethod
    def of(
        cls,
        expression: Expression,
        neighbourhoods: Neighbourhoods,
        backend: Backend | None = None,
        draw: np.ndarray | None = None,
    ) -> "Tissue":
        """Step one of CSSN. Without ``draw``, samples depend on the order of the cells."""
        backend = backend or Backend.of()
        draw = np.random.default_rng(0).random(len(expression.types)) if draw is None else draw
        return cls(expression, *type_moments(expression, backend), neighbourhoods, backend, draw)

    @cached_property
    def order(self) -> np.ndarray:
        """The cells that are not held out, shuffled: the first few are a random sample."""
        order = np.argsort(self.draw, kind="stable")
        return order[self.expression.observed[order]]

    @property
    def types(self) -> np.ndarray:
        """Each cell's type, numbered from 0."""
        return self.expression.types

    def composition(self) -> np.ndarray:
        """Cells × types: the proportions of types among each cell's neighbours."""
        return self.neighbourhoods.composition(self.types, self.backend)

    def standardized(self, cells: np.ndarray) -> np.ndarray:
        """Cells × genes: some cells' values, standardised within types; zeros if held out."""
        read = partial(self.expression.standardized, self.standardizer, dtype=self.backend.dtype)
        with self.backend.active():
            values = processes.from_all_processes(
                read, np.arange(len(self.types))[cells], len(self.types)
            )
        return values * self.expression.observed[cells, None]


def neighbourhood(tissue: Tissue) -> Prior:
    """The published prior: the types' covariances, weighted by their share of the neighbours."""
    return Prior(tissue.composition(), tissue.type_covariances)


def fit(
    tissue: Tissue, *, nu: Any = None, prior: Callable[[Tissue], Any] = neighbourhood
) -> FactoredNetworks:
    """Step two of CSSN. ``nu`` is one number or one a cell, and by default 2G."""
    n_cells, n_genes = tissue.expression.values.shape
    nu = np.asarray(2 * n_genes if nu is None else nu, np.float64)
    if nu.shape not in {(), (n_cells,)}:
        raise InputError(f"nu has {nu.size} values for {n_cells} cells. Pass one, or one a cell.")
    if not (nu > n_genes + 1).all():
        raise InputError(
            f"nu must exceed the number of genes plus one, {n_genes + 1}, for the prior to have a "
            f"mean; found {nu.min():g}. The default is {2 * n_genes}."
        )
    weights, components, *errors = tissue.backend.cast(tuple(prior(tissue)))
    components, *errors = (
        _checked(weights, each, n_cells, n_genes) for each in (components, *errors)
    )
    strength = np.full(n_cells, nu - n_genes - 1)
    return FactoredNetworks(
        tissue.expression, tissue.standardizer, weights, components, strength, *errors
    )


def _checked(weights: np.ndarray, given: np.ndarray, n_cells: int, n_genes: int) -> np.ndarray:
    """The triangles of a prior's components, or of their errors."""
    components = to_triangle(given) if given.shape[1:] == (n_genes, n_genes) else given
    expected = (n_cells, len(components)), (len(components), n_genes * (n_genes + 1) // 2)
    if (weights.shape, components.shape) != expected:
        raise InputError(
            f"The prior returned weights of shape {weights.shape} and components of shape "
            f"{given.shape}. They must be ({n_cells}, k) and (k, {n_genes}, {n_genes})."
        )
    if not (weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-4):
        raise InputError("The prior's weights must be non-negative and sum to one in each cell.")
    if not np.isfinite(components.sum()):
        raise InputError(
            "The covariances are not finite. Either the prior returned NaN, or the values are too "
            "large to square: rescale them, or pass precision='float64'."
        )
    return components
