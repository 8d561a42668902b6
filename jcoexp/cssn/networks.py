"""Every cell's network in factored form, as a source for the sweep."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp import pairs
from jcoexp.cssn.degrees import prior_degrees
from jcoexp.cssn.estimator import Fitted
from jcoexp.cssn.model import PRIOR_ALONE, covariance_block, inverse_deviation, posterior_factors
from jcoexp.cssn.neighbours import Neighbourhoods, spatial_order
from jcoexp.cssn.normalize import Cells, Expression, Normalization
from jcoexp.devices import Backend
from jcoexp.errors import InputError


class Correlations(eqx.Module):
    """Scores a pair by its posterior correlation."""

    normalization: Normalization | None
    """None if every cell's network is its prior alone."""
    components: Any
    """Tiles × side × side × components."""
    variances: Any
    """Components × genes."""
    expressed: Any
    """Groups × genes: 0 where a gene is to have no edges, else 1; or None."""

    def __call__(
        self, block: tuple[Any, Cells, Any, Any], tiling: pairs.Tiling
    ) -> Callable[[pairs.Tile], Any]:
        values, cells, weights, strength = block
        if self.normalization is None:
            values = jnp.zeros((len(weights), tiling.n_genes), weights.dtype)
        else:
            values = self.normalization(values, cells)
        weights, own = jax.vmap(posterior_factors)(weights, values, strength)
        weights, own = weights.T, tiling.group(own)
        scale = inverse_deviation(tiling.group(self.variances) @ weights + own**2)
        if self.expressed is not None:
            scale *= tiling.group(self.expressed[cells.groups])

        def score(tile: pairs.Tile) -> Float[Array, "side side cells"]:
            components = self.components[tile.number]
            covariance = covariance_block(weights, components, own[tile.left], own[tile.right])
            return covariance * (scale[tile.left][:, None] * scale[tile.right][None, :])

        return score


@dataclass(frozen=True)
class FactoredNetworks:
    """Cell i's covariance is (κᵢ · weights[i] @ components + x̃ᵢ x̃ᵢᵀ) / (κᵢ + 1)."""

    expression: Expression
    weights: np.ndarray
    """Cells × components, non-negative, each row summing to one."""
    components: np.ndarray
    """Components × pairs: triangles of positive semi-definite covariances."""
    prior_strength: np.ndarray
    """Each cell's κ = ν − G − 1. Infinity leaves the prior as it is."""
    errors: np.ndarray | None = None
    """Components × pairs: the variances of the components' errors, if the prior gave them."""
    expressed: np.ndarray | None = None
    """Groups × genes: False where a gene's correlations are set to zero, which keeps them valid."""

    @classmethod
    def from_fit(
        cls,
        expression: Expression,
        fitted: Fitted,
        backend: Backend,
        expressed: np.ndarray | None = None,
    ) -> "FactoredNetworks":
        """Check a fit on the host, and leave out any last components that no cell weighs."""
        weights, components, errors = backend.cast(
            (fitted.weights, fitted.triangles, fitted.errors)
        )
        if not (weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-4):
            raise InputError(
                "The prior's weights must be non-negative and sum to one in each cell."
            )
        if not np.isfinite(components.sum()):
            raise InputError(
                "The covariances are not finite. Either the prior returned NaN, or the values are too "
                "large to square: rescale them, or pass precision='float64'."
            )
        used = slice(np.flatnonzero(weights.any(axis=0))[-1] + 1)
        n_cells, n_genes = expression.values.shape
        strength = np.full(n_cells, np.asarray(fitted.nu, np.float64) - n_genes - 1)
        weights, errors = (
            np.require(weights[:, used], requirements=["C", "W"]),
            None if errors is None else errors[used],
        )
        return cls(expression, weights, components[used], strength, errors, expressed)

    @property
    def shape(self) -> tuple[int, int]:
        return self.expression.values.shape

    @cached_property
    def prior_alone(self) -> bool:
        """Whether no cell's own values count, so that queries need not read them."""
        return bool(self.prior_strength.min(initial=np.inf) >= PRIOR_ALONE)

    def degrees(
        self, cells: np.ndarray, genes: np.ndarray, threshold: float, backend: Backend
    ) -> Iterator[tuple[np.ndarray, np.ndarray]] | None:
        """A quicker way to the degrees than the sweep, if there is one."""
        return prior_degrees(self, cells, genes, threshold, backend) if self.prior_alone else None

    def prior_error(self, cells: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Cells × pairs: the variance of the error in the prior's correlation.

        Unless the prior gave it, a component counts as a correlation of the cells that it weighs.
        """
        weights = self.weights[cells]
        if self.errors is not None:
            return weights @ self.errors[:, pairs]
        sampling = weights**2 @ (1 / np.maximum(self.weights.sum(axis=0, dtype=np.float64), 1))
        return np.outer(sampling, np.ones(len(pairs)))

    def uncertainty(
        self, cells: np.ndarray, pair: np.ndarray, correlation: np.ndarray
    ) -> np.ndarray:
        """The variance of the Fisher transform of one pair's ``correlation`` in some cells.

        It is the inverse-Wishart posterior's 1 / (κ + 2), plus the error of the prior.
        """
        error = self.prior_error(cells, pair)[:, 0]
        if self.errors is not None:  # these are errors of the correlation itself
            error = error / np.maximum(1 - correlation**2, 0.1) ** 2
        return error + 1 / (self.prior_strength[cells] + 2)

    def scorer(self, genes: np.ndarray, tiling: pairs.Tiling) -> Correlations:
        return Correlations(
            None if self.prior_alone else self.expression.normalization.of_genes(genes),
            tiling.from_triangles(self.components, genes),
            self.components[:, pairs.pair_index(genes, genes, self.shape[1])],
            None if self.expressed is None else self.expressed[:, genes].astype(float),
        )

    def block(
        self, cells: np.ndarray, genes: np.ndarray, dtype: np.dtype
    ) -> tuple[np.ndarray | None, Cells, np.ndarray, np.ndarray]:
        values, terms = None, Cells(self.expression.cells.groups[cells])
        if not self.prior_alone:
            values, terms = self.expression.block(cells, genes, dtype)
        return values, terms, self.weights[cells], self.prior_strength[cells]


def predict(
    sweep: pairs.Sweep,
    neighbourhoods: Neighbourhoods,
    places: np.ndarray,
    threshold: float | None,
    slice_number: int = 0,
) -> np.ndarray:
    """Places × genes × genes: the edges that at least half of the cells around a place have.

    With no threshold it is their mean correlation instead. A place with no cell in its
    neighbourhood has no edges, and a correlation of NaN.
    """
    order = spatial_order(places)
    voters = neighbourhoods.around(places[order], slice_number)
    sizes = np.diff(voters.indptr)
    sizes = np.where(sizes > 0, sizes, np.nan)[:, None, None]
    shape = len(places), len(sweep.genes), len(sweep.genes)
    predicted = np.empty(shape, sweep.backend.dtype if threshold is None else bool)
    for span, sums in pairs.edge_counts(sweep, voters, threshold):
        if threshold is None:
            np.einsum("pgg->pg", sums)[:] = sizes[span, 0]
            predicted[order[span]] = np.clip(sums / sizes[span], -1, 1)
        else:
            predicted[order[span]] = sums >= sizes[span] / 2
    return predicted
