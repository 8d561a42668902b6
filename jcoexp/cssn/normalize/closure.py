"""Closure bias: the correlation that comes of dividing counts by their own total.

A cell's total holds its depth, but also the sum of its genes' own deviations. Dividing by it
moves the cell along one direction v, and changes the covariance by v aᵀ + a vᵀ for some a. As in
SparCC (Friedman and Alm, 2012), a is found by assuming that most pairs are not correlated. Each
cell is then moved back along v, by a linear function of its residuals and its log total.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jcoexp.cssn.model import inverse_deviation
from jcoexp.cssn.normalize.expression import Cells, Normalization, steady
from jcoexp.devices import compiled


class Closure(NamedTuple):
    """Each type's direction v, and the coefficients of a cell's move along it."""

    loading: Float[Array, "types genes"]
    by_gene: Float[Array, "types genes"]
    by_depth: Float[Array, " types"]
    centre: Float[Array, " groups"]
    """Each group's mean log size factor."""
    least_size: Float[Array, ""]

    def __call__(
        self, residuals: Float[Array, "cells genes"], cells: Cells, draw: Float[Array, " cells"]
    ) -> Float[Array, " cells"]:
        depth = _log_size(cells.size, self.least_size, draw) - self.centre[cells.group]
        return (residuals * self.by_gene[cells.type]).sum(axis=1) + self.by_depth[
            cells.type
        ] * depth


@compiled
def steady_weights(
    counts: Float[Array, "sampled genes"],
    depth: Float[Array, " sampled"],
    members: Int[Array, "types members"],
) -> Float[Array, " genes"]:
    """Each gene's weight in a total that no erratic gene can move.

    Against the plain total every gene seems erratic, so the weights are found again with their own.
    """

    def reweigh(_: Array, weights: Array) -> Array:
        sizes = jnp.maximum(depth - counts @ (1 - weights), 0)

        def of_type(rows: Array) -> Array:
            size, own = sizes[rows] * (rows >= 0), counts[rows] * (rows >= 0)[:, None]
            mean = jnp.outer(size, own.sum(axis=0) / (size.sum() + 1e-30))
            return jnp.stack([(own - mean) ** 2 - own, mean**2, own]).sum(axis=1)

        extra, squares, total = jax.lax.map(of_type, members[:, :4096]).sum(axis=0)
        mean = total / (members[:, :4096] >= 0).sum()
        return steady(mean, jnp.maximum(extra, 0) / (squares + 1e-30))

    return jax.lax.fori_loop(0, 2, reweigh, jnp.ones_like(counts[0]))


@compiled
def fit_closure(
    counts: Float[Array, "sampled genes"],
    cells: Cells,
    draw: Float[Array, " sampled"],
    model: Normalization,
    members: Int[Array, "types members"],
    share: Float[Array, ""],
    min_z: Float[Array, ""],
) -> Closure:
    """Fit the move of each type, and make the ``share`` of it that these genes have of the total."""
    size: Any = cells.size
    real = jnp.zeros(len(size) + 1, size.dtype).at[members].set(1)[:-1]
    least = real @ size / real.sum() / 100 + 1e-12
    depth, n_groups = _log_size(size, least, draw), len(model.rate)  # type: ignore[arg-type]
    totals, n_cells = (jax.ops.segment_sum(w, cells.group, n_groups) for w in (real * depth, real))  # type: ignore
    centre = jnp.where(n_cells > 0, totals / jnp.maximum(n_cells, 1), real @ depth / real.sum())
    residuals = model(counts, cells)
    response = residuals - model(counts, cells._replace(size=1.05 * size))
    both = jnp.column_stack([residuals, depth - centre[cells.group]])

    def of_type(rows: Array) -> tuple[Array, Array, Array]:
        weight, values = (rows >= 0).astype(size.dtype), both[rows]
        direction = weight @ response[rows]
        values = weight[:, None] * (values - weight[None] @ values / jnp.maximum(weight.sum(), 1))
        covariance = values.T @ values / jnp.maximum(weight.sum(), 1)
        move = _move(covariance, direction, jnp.maximum(weight.sum(), 1), min_z)
        usable = (weight.sum() >= 8) & ((jnp.diagonal(covariance)[:-1] > 1e-12).sum() > 1)
        return jax.tree.map(lambda term: jnp.where(usable, term, 0), move)

    loading, by_gene, by_depth = jax.lax.map(of_type, members[:, : 2**20 // counts.shape[1]])
    share = jnp.minimum(share, 1)
    return Closure(loading, share * by_gene, share * by_depth, centre, least)


def closure_bias(
    covariance: Float[Array, "genes genes"], direction: Float[Array, " genes"], noise: Array
) -> Float[Array, " genes"]:
    """The a that brings most entries of C + v aᵀ + a vᵀ near zero, by reweighted least squares."""
    outer, apart = jnp.outer(direction, direction), 1 - jnp.eye(len(direction), dtype=noise.dtype)

    def reweigh(weight: Array, spread: Array) -> tuple[Array, Array]:
        normal = jnp.diag(weight @ direction**2 + 1e-6) + weight * outer
        bias = jax.scipy.linalg.solve(normal, -(weight * covariance) @ direction, assume_a="pos")
        change = jnp.outer(direction, bias)
        return apart / (1 + ((covariance + change + change.T) / spread) ** 2), bias

    spreads = jnp.geomspace(jnp.maximum(0.2, 2 * noise), jnp.maximum(0.02, 2 * noise), 8)
    return jax.lax.scan(reweigh, apart, spreads)[1][-1]


def _log_size(size: Any, least: Array, draw: Array) -> Array:
    """Where all totals were made equal, nothing is left of the lost direction but to draw it."""
    return jnp.log(size + least) + 1e-3 * jax.scipy.special.ndtri(jnp.clip(draw, 1e-6, 1 - 1e-6))


def _move(
    joint: Array, response: Array, n_cells: Array, min_z: Array
) -> tuple[Array, Array, Array]:
    """One type's v and the move's coefficients, from the covariance of residuals and log size."""
    variance, identity = jnp.diagonal(joint)[:-1], jnp.eye(len(response), dtype=joint.dtype)
    scale = inverse_deviation(variance) * (variance > 1e-12)
    direction = response * scale / (jnp.linalg.norm(response * scale) + 1e-30)
    projection = (identity - jnp.outer(direction, direction)) * scale[None]
    covariance, with_depth = (
        projection @ joint[:-1, :-1] @ projection.T,
        projection @ joint[:-1, -1],
    )
    # Independent genes have a = v / 2. Noise in a would be stamped on every cell, and pass for signal.
    departure = closure_bias(covariance, direction, jax.lax.rsqrt(n_cells)) - direction / 2
    bias = direction / 2 + departure * jnp.maximum(
        1 - min_z**2 / (n_cells * departure**2 + 1e-12), 0
    )

    # The move must have this variance, and this covariance with what is left of the values.
    spread, wanted = 2 * direction @ bias, bias - direction * (direction @ bias)
    ridged = covariance + (len(response) / n_cells + 1e-3) * identity
    targets = jnp.column_stack([wanted, with_depth])
    slopes, told = jax.scipy.linalg.solve(ridged, targets, assume_a="pos").T
    fresh = joint[-1, -1] - 2 * told @ with_depth + told @ covariance @ told
    by_depth = jnp.sqrt(jnp.maximum(spread - slopes @ covariance @ slopes, 0) / (fresh + 1e-12))
    by_gene = slopes - by_depth * told
    by_gene -= direction * (1 + direction @ by_gene)
    return direction * jnp.sqrt(variance), by_gene * scale, by_depth
