"""A fitted normalisation, and the values that it applies to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jcoexp.cssn.model import log_cpm, standardize
from jcoexp.devices import Backend, Matrix, bucket, compiled, dense, pad_rows, read_rows


class Cells(NamedTuple):
    """Each cell's terms of a normalisation. One that is None is left out."""

    type: Int[Array, " cells"]
    group: Int[Array, " cells"] | None = None
    """Its type within its slice."""
    depth: Float[Array, " cells"] | None = None
    """Its total count, for log2(1 + CPM)."""
    size: Float[Array, " cells"] | None = None
    """Its size factor, for Pearson residuals."""
    covariates: Float[Array, "cells covariates"] | None = None
    excess: Float[Array, " cells"] | None = None
    """What dividing by its own total took from it; see `jcoexp.cssn.normalize.closure`."""
    foreign: Float[Array, "cells types"] | None = None
    """Each other type's share of its counts; see `jcoexp.cssn.normalize.contamination`."""
    foreign_share: Float[Array, " cells"] | None = None
    """The posterior mean of their sum."""
    patch: Int[Array, " cells"] | None = None

    @property
    def groups(self) -> Int[Array, " cells"]:
        """Its type within its slice where those are normalised apart, and otherwise its type."""
        return self.type if self.group is None else self.group

    def at(self, rows: Any) -> "Cells":
        return jax.tree.map(lambda term: term[rows], self)


class Normalization(eqx.Module):
    """x = r − offset[group] − covariates @ slopes − trend[patch] + excess · loading[group], standardised.

    For counts y, r = b asinh(p / b) of the Pearson residual p = (y − μ) / √(μ + φ μ²), with
    μ = size · ((1 − Σ foreign) rate[group] + foreign @ sources) + background[group]; or
    r = log2(1 + CPM). Other values are their own r.
    """

    rate: Float[Array, "groups genes"] | None = None
    overdispersion: Float[Array, "1 genes"] | None = None
    offset: Float[Array, "groups genes"] | None = None
    slopes: Float[Array, "covariates genes"] | None = None
    loading: Float[Array, "groups genes"] | None = None
    mean: Float[Array, "types genes"] | None = None
    deviation: Float[Array, "types genes"] | None = None
    sources: Float[Array, "types genes"] | None = None
    background: Float[Array, "groups genes"] | None = None
    trend: Float[Array, "patches genes"] | None = None
    compression: Float[Array, "1 genes"] | None = None

    def expected(self, cells: Cells) -> Float[Array, "cells genes"]:
        """μ, for counts. It is zero for a gene that the cell's type does not express."""
        rate = own = self.rate[cells.group]  # type: ignore[index]
        if self.sources is not None and cells.foreign is not None:
            left = jnp.maximum(1 - cells.foreign.sum(axis=1, keepdims=True), 0)
            rate = left * own + cells.foreign @ self.sources
        mean = cells.size[:, None] * rate  # type: ignore[index]
        return (own > 0) * (
            mean if self.background is None else mean + self.background[cells.group]
        )

    def sensitivity(self, cells: Cells) -> Float[Array, "cells genes"]:
        """μ / √(μ + φ μ²): a Pearson residual is this times the relative deviation y / μ − 1.

        It is 1 for values that are not counts.
        """
        if self.overdispersion is None:
            return jnp.ones((len(cells.type), 1), jnp.int8)
        mean = self.expected(cells)
        return mean * jax.lax.rsqrt(mean * (1 + self.overdispersion * mean) + 1e-30)

    def __call__(
        self, values: Float[Array, "cells genes"], cells: Cells
    ) -> Float[Array, "cells genes"]:
        if cells.depth is not None:
            values = jax.vmap(log_cpm)(values, cells.depth)
        if self.rate is not None and cells.size is not None:
            values = compressed_residuals(
                values, self.expected(cells), self.overdispersion, self.compression
            )
        if self.offset is not None:
            values -= self.offset[cells.group]
        if self.slopes is not None and cells.covariates is not None:
            values -= cells.covariates @ self.slopes
        if self.trend is not None:
            values -= self.sensitivity(cells) * self.trend[cells.patch]
        if self.loading is not None and cells.excess is not None:
            values += cells.excess[:, None] * self.loading[cells.group]
        if self.mean is not None and self.deviation is not None:
            values = jax.vmap(standardize)(
                values, self.mean[cells.type], self.deviation[cells.type]
            )
        return values

    def of_genes(self, genes: np.ndarray) -> "Normalization":
        return jax.tree.map(lambda term: np.asarray(term)[:, genes], self)


def steady(mean: Any, overdispersion: Any) -> Any:
    """A gene's weight in the total, (1 + φ μ)⁻². One power is its noise; erratic genes also share it.

    None weighs more than the median gene, or the one steadiest gene would make up the total.
    """
    weights, xp = (1 + overdispersion * mean) ** -2, mean.__array_namespace__()
    median = xp.sort(xp.where(mean > 0, weights, 1))[(mean > 0).sum() // 2]
    return xp.minimum(weights / median, 1)


def compressed_residuals(
    counts: Float[Array, "cells genes"],
    mean: Float[Array, "cells genes"],
    overdispersion: Any,
    scale: Any,
) -> Float[Array, "cells genes"]:
    """b asinh(p / b) of the Pearson residuals p. It grows as a logarithm, so no one cell makes an edge."""
    variance = mean * (1 + overdispersion * mean)
    ratio = jnp.where(variance > 0, (counts - mean) * jax.lax.rsqrt(variance + 1e-30) / scale, 0)
    return scale * jnp.sign(ratio) * jnp.log(jnp.abs(ratio) + jnp.sqrt(1 + ratio**2))


@compiled
def normalize_block(
    values: Float[Array, "cells genes"], cells: Cells, normalization: Normalization
) -> Float[Array, "cells genes"]:
    """Apply a normalisation."""
    return normalization(values, cells)


@dataclass(frozen=True)
class Expression:
    """Source values on the host. The standardised ones are dense, so blocks rebuild them."""

    values: Matrix
    cells: Cells
    normalization: Normalization

    def expressed(self, min_cells: int = 10) -> np.ndarray | None:
        """Groups × genes: False where a gene is constant in a type, or absent from it in a slice.

        A group of under ``min_cells`` cannot tell. None stands for all True.
        """
        model, groups = self.normalization, np.asarray(self.cells.groups)
        sizes, types = np.bincount(groups), np.zeros(groups.max() + 1, int)
        types[groups] = self.cells.type
        few = np.bincount(types, sizes) < min_cells
        expressed = ((np.asarray(model.deviation) > 0) | few[:, None])[types]
        if (level := model.offset if model.rate is None else model.rate) is not None:
            expressed &= (level != 0) | ((sizes < min_cells) | (np.bincount(types)[types] == 1))[
                :, None
            ]
        return None if expressed.all() else expressed

    def freedom(self, observed: np.ndarray) -> np.ndarray:
        """The share of each type's degrees of freedom that is left: a patch takes one."""
        types, patches = np.asarray(self.cells.type), self.cells.patch
        if patches is None:
            return np.ones(types.max() + 1)
        left = observed * (1 - 1 / np.maximum(np.bincount(patches, observed), 1)[patches])
        return np.maximum(np.bincount(types, left), 1) / np.maximum(np.bincount(types, observed), 1)

    def shares(self) -> np.ndarray:
        """Each gene's share p of the size, whose noise correlates two by about −√(p p′).

        It is zero where the size is not a total of these genes.
        """
        model, cells = jax.device_get((self.normalization, self.cells))
        if model.loading is None:
            return np.zeros(self.values.shape[1])
        mean = np.bincount(cells.group, cells.size, len(model.rate)) @ model.rate / len(cells.size)
        return mean * steady(mean, model.overdispersion[0]) / cells.size.mean()

    def block(
        self, rows: np.ndarray, genes: np.ndarray | None, dtype: np.dtype
    ) -> tuple[Any, Cells]:
        """Some cells' source values, dense, and their terms."""
        return dense(read_rows(self.values, rows, genes), dtype), self.cells.at(rows)

    def standardized(self, rows: np.ndarray, backend: Backend) -> np.ndarray:
        """Cells × genes: x̃ of some cells, on the host."""
        length = bucket(max(len(rows), 64))
        block = jax.tree.map(
            lambda leaf: pad_rows(leaf, length), self.block(rows, None, backend.dtype)
        )
        with backend.active():
            values = normalize_block(*backend.cast((*block, self.normalization)))
        return np.asarray(values)[: len(rows)]
