"""Profiles: the few functions of a cell's neighbours and place along which its products change.

They come from a reduced-rank regression of some products on the features, within types.
"""

from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jcoexp.cssn.model import inverse_deviation

CELLS_A_WAVE = 50


class Surroundings(NamedTuple):
    """What a cell's network may depend on."""

    types: Int[Array, " cells"]
    slices: Int[Array, " cells"]
    quantiles: Float[Array, "cells axes"]
    proportions: Float[Array, "cells types"]


class Features(NamedTuple):
    """The whitened proportions of neighbours' types, then cosine waves over a slice or a type in it."""

    whitening: Float[Array, "types types"]
    slices: Int[Array, " waves"]
    types: Int[Array, " waves"]
    """−1 for a wave that all types share."""
    orders: Float[Array, "waves axes"]
    same_kind: Bool[Array, "features features"]
    """Features of one kind are shrunk together: the proportions, or one group's band of waves."""

    def __call__(self, cells: Surroundings) -> Float[Array, "cells features"]:
        inside = (self.types[None] < 0) | (cells.types[:, None] == self.types[None])
        inside &= cells.slices[:, None] == self.slices[None]
        waves = inside.astype(self.orders.dtype)
        for places, orders in zip(cells.quantiles.T, self.orders.T, strict=True):
            waves *= jnp.cos(jnp.pi * jnp.outer(places, orders))
        return jnp.hstack([cells.proportions @ self.whitening, waves])


class Profiles(NamedTuple):
    """Directions in the space of features, whose scores are orthonormal within types."""

    directions: Float[Array, "features profiles"]
    """Zero for a profile that held-out cells do not confirm."""
    error: Float[Array, " profiles"]
    """The share of each one's variance that is error."""


def type_means(
    values: Float[Array, "cells columns"], member: Float[Array, "cells types"]
) -> Float[Array, "types columns"]:
    return member.T @ values / jnp.maximum(member.sum(axis=0), 1)[:, None]


def centred(
    values: Float[Array, "cells columns"], member: Float[Array, "cells types"]
) -> Float[Array, "cells columns"]:
    """Less each type's mean. ``member`` is one-hot, and zero for padding, which stays zero."""
    return values * member.sum(axis=1, keepdims=True) - member @ type_means(values, member)


def winsorize(scores: Float[Array, "cells columns"]) -> Float[Array, "cells columns"]:
    """Cut standardised scores at ±4, so that no few cells make a slope, nor get an extreme network."""
    return jnp.clip(scores, -4, 4)


def whitening_of(
    values: Float[Array, "cells columns"], member: Float[Array, "cells types"]
) -> Float[Array, "columns columns"]:
    """The map that makes the columns orthonormal within types, less those that do not vary."""
    within = centred(values, member)
    spread, axes = jnp.linalg.eigh(within.T @ within / member.sum())
    return axes * (inverse_deviation(spread) * (spread > 1e-5))[None]


def features_of(
    cells: Surroundings,
    member: Float[Array, "cells types"],
    extent: Float[Array, " axes"],
    n_slices: int,
    n_waves: int,
) -> Features:
    """``n_waves`` go to the slices and as many to the types in slices, in proportion to their cells."""
    n_types, n_axes = member.shape[1], len(extent)
    whitening = whitening_of(cells.proportions, member)

    grid = np.array(list(product(range(16 if n_axes == 2 else 8), repeat=n_axes)), np.float32)
    stretch = 2 ** (jnp.round(2 * jnp.log2(extent.max() / (extent + 1e-30) + 1e-30)) / 2)
    frequency = ((grid * jnp.minimum(stretch, 1e3)[None]) ** 2).sum(axis=1)
    orders = jnp.asarray(grid, member.dtype)[jnp.argsort(frequency, stable=True)[: n_waves + 1]]

    def allotted(groups: Array, n_groups: int, most: int) -> tuple[Array, Array, Array]:
        # Of groups of one size, that of the earliest cell comes first, whatever its number.
        sizes = jax.ops.segment_sum(member.sum(axis=1), groups, n_groups)
        sizes += 1 / (
            2 + jax.ops.segment_min(jnp.arange(len(groups), dtype=sizes.dtype), groups, n_groups)
        )
        priority = sizes[:, None] / (1.0 + jnp.arange(len(orders)))[None]
        priority, chosen = jax.lax.top_k(priority.ravel(), min(most, priority.size))
        return chosen // len(orders), chosen % len(orders), priority >= CELLS_A_WAVE

    shared = allotted(cells.slices, n_slices, n_waves)
    own = allotted(
        cells.slices * n_types + cells.types, n_slices * n_types, n_waves * (n_types > 1)
    )
    slices = jnp.concatenate([shared[0], own[0] // n_types])
    types = jnp.concatenate([jnp.full_like(shared[0], -1), own[0] % n_types])
    rank, usable = (jnp.concatenate(each) for each in zip(shared[1:], own[1:], strict=True))
    band = jnp.searchsorted(jnp.array([1, 3, 9, 21]), rank, side="right", method="compare_all")
    kinds = jnp.append(jnp.full(n_types, -1), (slices * (n_types + 1) + types + 1) * 5 + band)
    same_kind = kinds[:, None] == kinds[None]
    return Features(whitening, jnp.where(usable, slices, -1), types, orders[rank], same_kind)


def telling_products(
    values: Float[Array, "cells genes"],
    member: Float[Array, "cells types"],
    axes: Float[Array, "genes axes"],
    strength: Float[Array, "genes genes"],
) -> Float[Array, "cells products"]:
    """Standardised products of leading axes, which show modules, and of each gene's strongest pair."""
    scores, (first, second) = values @ axes, np.triu_indices(axes.shape[1])
    genes = jax.lax.top_k(strength.max(axis=1), min(len(strength), 256))[1]
    partners = strength.argmax(axis=1)
    once = (partners[partners[genes]] != genes) | (genes < partners[genes])
    pairs = values[:, genes] * values[:, partners[genes]] * once[None]
    products = centred(jnp.hstack([scores[:, first] * scores[:, second], pairs]), member)
    variance = member @ type_means(products**2, member)
    products = winsorize(products * inverse_deviation(variance) * (variance > 1e-6))
    return _unit_variance(centred(products, member), member.sum())


def find_profiles(
    features: Float[Array, "cells features"],
    same_kind: Bool[Array, "features features"],
    products: Float[Array, "cells products"],
    n_cells: Float[Array, ""],
    n_profiles: int,
    n_folds: int,
    min_z: Float[Array, ""],
) -> Profiles:
    """Both arrays are centred. A profile is kept if its z-score in held-out cells exceeds ``min_z``."""
    variance = (features**2).sum(axis=0) / n_cells
    scale = inverse_deviation(variance) * (variance > 1e-6)
    design = features * scale[None]
    kinds = same_kind * (scale > 0)[None].astype(design.dtype)
    n_profiles = min(n_profiles, design.shape[1])

    def leading(z: Array) -> tuple[Array, Array]:
        """The singular vectors of the slopes, with kinds and products weighed by their signal."""
        by_product = z.any(axis=0).astype(z.dtype)
        for _ in range(2):
            by_kind = _signal_share(kinds @ z**2 @ by_product, kinds.sum(axis=1), by_product)
            by_product = _signal_share(by_kind @ z**2, 1.0, by_kind)
        weighted = jnp.sqrt(by_kind)[:, None] * z * jnp.sqrt(by_product)[None]
        left = jnp.linalg.eigh(weighted @ weighted.T)[1][:, ::-1][:, :n_profiles]
        right = jnp.sqrt(by_product)[:, None] * (weighted.T @ left)
        return jnp.sqrt(by_kind)[:, None] * left, _unit_variance(right, 1.0)

    n_kept = len(design) // n_folds * n_folds
    xs, ys = (
        a[:n_kept].reshape(-1, n_folds, a.shape[1]).swapaxes(0, 1) for a in (design, products)
    )
    total = design.T @ products

    def held_out(x: Array, y: Array) -> Array:
        left, right = leading((total - x.T @ y) * jax.lax.rsqrt(n_cells * (1 - 1 / n_folds)))
        return (x @ left) * (y @ right)

    agreement = jax.vmap(held_out)(xs, ys).reshape(-1, n_profiles)
    confirmed = agreement.sum(axis=0) > min_z * jnp.linalg.norm(agreement, axis=0) + 1e-9

    targets = _unit_variance(products @ leading(total * jax.lax.rsqrt(n_cells))[1], n_cells)
    gram = design.T @ design
    slopes, error = jax.vmap(relevance_regression, (None, 1, None), (1, 0))(
        gram, design.T @ targets, kinds
    )
    slopes *= confirmed[None]
    # Cholesky's factor orthonormalises them in order. One that earlier ones explain is dropped.
    overlap = slopes.T @ gram @ slopes / n_cells
    unit = inverse_deviation(jnp.diagonal(overlap))
    identity = jnp.eye(n_profiles, dtype=unit.dtype)
    root = jnp.linalg.cholesky(overlap * jnp.outer(unit, unit) + 1e-4 * identity)
    directions = jax.scipy.linalg.solve_triangular(root, (slopes * unit[None]).T, lower=True).T
    return Profiles(scale[:, None] * directions * (jnp.diagonal(root) > 0.2)[None], error)


def relevance_regression(
    gram: Float[Array, "features features"],
    target: Float[Array, " features"],
    kinds: Float[Array, "features features"],
) -> tuple[Float[Array, " features"], Float[Array, ""]]:
    """Ridge regression with unit noise and a prior variance for each kind (MacKay, 1992).

    Returns the slopes, and the share of the fitted values' variance that is error.
    """
    identity = jnp.eye(len(gram), dtype=gram.dtype)

    def update(prior: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        root = jnp.sqrt(prior)
        inverse = jax.scipy.linalg.solve(
            identity + gram * jnp.outer(root, root), identity, assume_a="pos"
        )
        slopes, freedom = root * (inverse @ (root * target)), 1 - jnp.diagonal(inverse)
        return kinds @ slopes**2 / (kinds @ jnp.maximum(freedom, 0) + 1e-3), (slopes, freedom.sum())

    slopes, freedom = jax.lax.scan(update, jnp.full(len(gram), 0.01, gram.dtype), length=8)[1]
    return slopes[-1], jnp.minimum(freedom[-1] / (slopes[-1] @ target + 1e-9), 1)


def _signal_share(energy: Array, count: Array | float, weights: Array) -> Array:
    """James and Stein's factor for ``count`` weighted sums of squared z-scores, less one error."""
    noise = count * weights.sum() + jnp.sqrt(2 * count * (weights**2).sum())
    return jnp.maximum(1 - noise / (energy + 1e-12), 0) * (energy > 0)


def _unit_variance(columns: Array, n_rows: Array | float) -> Array:
    return columns * inverse_deviation((columns**2).sum(axis=0) / n_rows)[None]
