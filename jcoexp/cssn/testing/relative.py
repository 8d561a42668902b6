"""The correlation of genes' underlying rates, by the moments of CS-CORE (Su et al., 2023).

A Pearson residual is r = s u, for the relative deviation u = y / μ − 1. Counting noise adds nothing
to E u u′ of two genes, and y / μ² to the square of one. Each cell weighs s² s′².
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp.cssn.normalize import Cells, Normalization
from jcoexp.cssn.testing.scatter import kept_freedom
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import compiled, reduce


@compiled
def relative_sums(
    counts: Float[Array, "cells genes"],
    cells: tuple[Cells, Float[Array, " cells"]],
    model: Normalization,
) -> tuple[Float[Array, "2 genes genes"], None]:
    """Σ s r s′ r′ less the counting noise, and Σ s² s′²."""
    terms, kept = cells
    s, kept = model.sensitivity(terms), kept[:, None]
    scale = model.deviation[terms.type]  # type: ignore[index]
    weighted = jnp.where(kept > 0, s * model(counts, terms) * scale, 0)
    noise = kept * counts / (1 + model.overdispersion * model.expected(terms)) ** 2 * (s > 0)  # type: ignore[operator]
    products = weighted.T @ weighted - jnp.diag(noise.sum(axis=0))
    return jnp.stack([products, (kept * s**2).T @ s**2]), None


def relative_correlation(values: Streamed, groups: np.ndarray) -> np.ndarray:
    """Groups × genes × genes, of plain Pearson residuals whose blocks divide the ``groups``.

    It is NaN for a gene that varies no more than counting explains.
    """
    expression, n_groups = values.expression, int(groups.max()) + 1
    given = (expression.cells, kept_freedom(expression)), expression.normalization
    sums = reduce(
        relative_sums, values.blocks, *given, by=groups, n_groups=n_groups, label="Products"
    )[0]
    covariance = sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    deviation = np.sqrt(np.where(variance > 0, variance, np.nan))
    return np.clip(covariance / deviation[:, :, None] / deviation[:, None], -1, 1)
