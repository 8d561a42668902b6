"""Denoising a mean of products: a part of low rank, plus the entries that stand out from it."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.cssn.priors.shrinkage import adaptive_shrinkage, support
from jcoexp.cssn.priors.spectra import Evidence, along_axes, cross_validated_low_rank, off_diagonal
from jcoexp.cssn.tissue import Moments
from jcoexp.pairs import from_triangle


class Settings(eqx.Module):
    """The options of the learned prior. Sizes are static, and the rest is traced."""

    rank: int = eqx.field(static=True)
    n_folds: int = eqx.field(static=True)
    n_iterations: int = eqx.field(static=True)
    sparse_axes: bool = eqx.field(static=True)
    shared_axes: bool = eqx.field(static=True)
    entrywise: bool = eqx.field(static=True)
    support_rounds: int = eqx.field(static=True)
    n_profiles: int = eqx.field(static=True)
    n_waves: int = eqx.field(static=True)
    n_archetypes: int = eqx.field(static=True)
    n_slices: int = eqx.field(static=True)
    damping: float
    min_cells: float
    min_z: float
    min_eigenvalue: float


class Noise(NamedTuple):
    """How the products of some cells vary."""

    correlation: Float[Array, "genes genes"]
    """As observed, with zeros on the diagonal."""
    kurtosis: Float[Array, " genes"]
    """Each gene's excess, which is large for a sparse one."""
    shared: Float[Array, ""]
    """The mean of x_g² x_h², which exceeds 1 if some cells are noisier in all genes."""
    varies: Float[Array, " genes"]
    n_cells: Float[Array, ""]

    @classmethod
    def from_moments(cls, sums: Moments, freedom: Float[Array, ""]) -> "Noise":
        """The sampling noise of one type's sums, or of all types', in cells with that share of ``freedom``."""
        varies, n_cells = (
            (sums.squares > 0).astype(sums.squares.dtype),
            jnp.maximum(sums.n_cells, 2),
        )
        kurtosis = jnp.maximum(sums.fourth_powers * n_cells / (sums.squares**2 + 1e-12) - 3, 0)
        independent = sums.squares.sum() ** 2 - sums.squares @ sums.squares
        shared = jnp.maximum(sums.square_products * n_cells / (independent + 1e-12), 1)
        return cls(
            off_diagonal(from_triangle(sums.products)) / (n_cells - 1),
            kurtosis,
            shared,
            varies,
            n_cells * freedom,
        )

    def along(self, axes: Float[Array, "genes rank"]) -> Float[Array, " rank"]:
        """The cells' variance along unit axes."""
        return jnp.maximum(1 + (axes * (self.correlation @ axes)).sum(axis=0), 1e-3)

    def variance(self, mean: Float[Array, "genes genes"]) -> Float[Array, "genes genes"]:
        """One cell's part in a correlation's variance. Sparse genes get theirs from few cells."""
        tails = jnp.abs(mean) * jnp.outer(jnp.sqrt(self.kurtosis), jnp.sqrt(self.kurtosis))
        # Among few cells and many pairs, chance reaches five errors, and must not seem precise.
        squared = jnp.maximum(self.correlation**2 - 25 / self.n_cells, 0)
        return self.shared * jnp.maximum(1 - squared, 0.1) ** 2 + tails


class Denoised(NamedTuple):
    """An estimate, the variance of its error, and the mask that its part of low rank was given."""

    value: Float[Array, "genes genes"]
    variance: Float[Array, "genes genes"]
    mask: Float[Array, "genes genes"] | float


class Pooled(NamedTuple):
    """What the other terms take from the pooled correlation."""

    mask: Float[Array, "genes genes"] | float
    eigenvalues: Float[Array, " rank"]
    axes: Float[Array, "genes rank"]


def denoise(
    evidence: Evidence,
    noise: Noise,
    start: Float[Array, "genes rank"],
    settings: Settings,
    mask: Float[Array, "genes genes"] | float | None,
    pooled: Pooled | None = None,
) -> Denoised:
    """Low rank times a mask, plus sparse. A ``mask`` of None is learned: the `support`."""
    weights = noise.varies * jax.lax.rsqrt(1 + settings.damping * noise.kurtosis)
    shared = shared_error = 0 * evidence.mean
    if pooled is not None and settings.shared_axes:
        shared, shared_error = along_axes(evidence, pooled.eigenvalues, pooled.axes)
        shared, shared_error = pooled.mask * shared, pooled.mask * shared_error
    sampling = noise.variance(evidence.mean + evidence.baseline) / evidence.total
    low = cross_validated_low_rank(
        evidence, shared, weights, start, settings.n_folds, settings.n_iterations
    )
    unexplained = evidence.mean - shared
    if settings.sparse_axes:
        # A gene's chance correlation with a module shows in all its pairs, so loadings are judged too.
        error = jnp.sqrt(noise.shared * noise.along(low.axes) / evidence.total)
        z = (unexplained @ low.axes / error[None]).T
        nonzero = jax.vmap(lambda z: adaptive_shrinkage(z, 2 * noise.varies).nonzero)(z).T
        axes = low.axes * (1 - low.reliability[None] ** 4 * (1 - nonzero))
        low = low._replace(estimate=off_diagonal((axes * low.multiples[None]) @ axes.T))
    counted = off_diagonal(jnp.outer(noise.varies, noise.varies))
    if mask is None:
        unit = jax.lax.rsqrt(sampling)
        mask = support(unit * unexplained, unit * low.estimate, counted, settings.support_rounds)

    # The noise that passes is that of each gene's share of variance along the axes that are kept.
    kept = jnp.minimum(low.axes**2 @ (low.reliability * noise.along(low.axes)), 1)
    value = mask * low.estimate
    variance = (1 - jnp.outer(1 - kept, 1 - kept)) * sampling
    # The support comes from the pooled term's own noise, so it cannot vouch for that term's zeros.
    variance = variance * (1 if pooled is None else mask) + (1 - mask) * value * low.estimate
    if settings.entrywise:
        rest = adaptive_shrinkage(
            (unexplained - value) * jax.lax.rsqrt(sampling), counted, None, 16
        )
        value += rest.mean * jnp.sqrt(sampling)
        variance += rest.variance * jnp.maximum(sampling - variance, 0)
    return Denoised(
        counted * (value + shared), counted * jnp.minimum(variance + shared_error, sampling), mask
    )
