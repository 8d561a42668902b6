"""Every cell's network in factored form, as a source for the sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from jcoexp import pairs
from jcoexp.cssn.expression import Cells, Expression, Standardizer
from jcoexp.cssn.model import covariance_block, inverse_deviation, posterior_factors
from jcoexp.cssn.neighbours import Neighbourhoods, spatial_order


class Correlations(eqx.Module):
    """Scores a pair by its posterior correlation."""

    standardizer: Standardizer
    components: Any
    """Tiles × side × side × components."""
    variances: Any
    """Components × genes."""
    expressed: Any
    """Groups × genes: 0 where a gene is to have no edges, else 1; or None."""

    def __call__(
        self, block: tuple[Cells, Any, Any, Any], tiling: pairs.Tiling
    ) -> Callable[[pairs.Tile], Any]:
        cells, weights, strength, groups = block
        weights, own = jax.vmap(posterior_factors)(weights, self.standardizer(cells), strength)
        weights, own = weights.T, tiling.group(own)
        scale = inverse_deviation(tiling.group(self.variances) @ weights + own**2)
        if self.expressed is not None:
            scale *= tiling.group(self.expressed[groups])

        def score(tile: pairs.Tile) -> Float[Array, "side side cells"]:
            components = self.components[tile.number]
            covariance = covariance_block(weights, components, own[tile.left], own[tile.right])
            return covariance * (scale[tile.left][:, None] * scale[tile.right][None, :])

        return score


@dataclass(frozen=True)
class FactoredNetworks:
    """Cell i's covariance is (κᵢ · weights[i] @ components + x̃ᵢ x̃ᵢᵀ) / (κᵢ + 1)."""

    expression: Expression
    standardizer: Standardizer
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

    @property
    def shape(self) -> tuple[int, int]:
        return self.expression.values.shape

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
            jax.tree.map(lambda moment: moment[:, genes], self.standardizer),
            tiling.from_triangles(self.components, genes),
            self.components[:, pairs.pair_index(genes, genes, self.shape[1])],
            None if self.expressed is None else self.expressed[:, genes].astype(float),
        )

    def block(
        self, cells: np.ndarray, genes: np.ndarray, dtype: np.dtype
    ) -> tuple[Cells, np.ndarray, np.ndarray, np.ndarray]:
        values = self.expression.block(cells, genes, dtype)
        return (
            values,
            self.weights[cells],
            self.prior_strength[cells],
            self.expression.groups[cells],
        )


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
