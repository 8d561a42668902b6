"""Padding the learned prior's input to few shapes, since it compiles for longer than a small fit runs.

A gene of zeros and a type with no cells add nothing to any sum.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.tissue import Moments
from jcoexp.devices import bucket, round_up
from jcoexp.pairs import from_triangle, to_triangle

MAX_PADDED_GENES = 512
"""Beyond this the fit outlasts its compilation, and a padded copy would cost too much memory."""


def padded_sizes(n_genes: int, n_types: int) -> tuple[int, int]:
    """One type stays one, since its waves are then those of the slice."""
    if n_genes > MAX_PADDED_GENES:
        return n_genes, n_types
    return round_up(n_genes, 32), round_up(n_types, 8) if n_types > 1 else 1


def grown(array: Any, *shape: int, fill: int = 0) -> Any:
    """With its first axes padded at their ends. An array that is not traced is padded on the host."""
    widths = [
        (0, new - old)
        for new, old in zip((*shape, *array.shape[len(shape) :]), array.shape, strict=True)
    ]
    if not np.any(widths):
        return array
    return (jnp if isinstance(array, jax.core.Tracer) else np).pad(
        array, widths, constant_values=fill
    )


def resized(triangles: Float[Array, "rows pairs"], n_genes: int) -> Float[Array, "rows new_pairs"]:
    """The triangles of ``n_genes``: the first ones, or all and then zeros."""
    if triangles.shape[1] == n_genes * (n_genes + 1) // 2:
        return triangles
    squares = from_triangle(
        triangles if isinstance(triangles, jax.core.Tracer) else np.asarray(triangles)
    )
    return to_triangle(grown(squares[:, :n_genes, :n_genes], len(squares), n_genes, n_genes))


def padded_moments(moments: Moments, n_genes: int, n_types: int) -> Moments:
    return Moments(
        grown(moments.n_cells, n_types),
        grown(resized(moments.products, n_genes), n_types),
        grown(moments.squares, n_types, n_genes),
        grown(moments.fourth_powers, n_types, n_genes),
        grown(moments.square_products, n_types),
    )


def padded_sample(sample: Sample, n_genes: int, n_types: int) -> Sample:
    """With few genes, more rows cost next to nothing."""
    if n_genes > 64:
        return Sample(sample.cells, grown(sample.members, n_types, fill=-1))
    length = bucket(max(len(sample.cells), 2048))
    return Sample(
        grown(sample.cells, length, fill=-1), grown(sample.members, n_types, length, fill=-1)
    )
