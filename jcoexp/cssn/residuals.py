"""What is left of a value after depth, the slice's gene means and covariates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jcoexp.cssn.moments import group_sums
from jcoexp.devices import Backend, Matrix, dense, processes, read_rows, row_spans

BEND = 2.0
"""Residuals beyond this many deviations grow as a logarithm, so that no one cell makes an edge."""
VALUES_A_PART = 2**19
SHARED = ("rate", "overdispersion", "offset", "slopes", "loading")
PER_CELL = ("group", "size", "covariates", "excess")


@dataclass(frozen=True)
class Residuals:
    """x = r − offset[group] − covariates @ slopes + excess · loading[group].

    A group is a type within a slice. For counts y, r = 2 asinh(p / 2) of the Pearson residual
    p = (y − μ) / √(μ + φ μ²), with μ = size · rate[group]. Other values are their own r.
    A term whose arrays are None is left out.
    """

    group: np.ndarray
    size: np.ndarray | None = None
    covariates: np.ndarray | None = None
    excess: np.ndarray | None = None
    """What dividing by a small panel's total took from each cell; see `jcoexp.cssn.panel`."""
    rate: Any = None
    overdispersion: Any = None
    offset: Any = None
    slopes: Any = None
    loading: Any = None

    def __call__(self, values: np.ndarray, cells: Any, genes: Any = None) -> np.ndarray:
        """The residuals of the dense ``values`` of some cells and genes."""
        group, dtype = self.group[cells], values.dtype

        def of_genes(shared: np.ndarray) -> np.ndarray:
            return (shared if genes is None else shared[:, genes]).astype(dtype, copy=False)

        if self.size is not None:
            mean = self.size[cells, None].astype(dtype) * of_genes(self.rate)[group]
            spread = np.sqrt(mean * (1 + of_genes(self.overdispersion) * mean))
            pearson = (values - mean) / np.where(spread > 0, BEND * spread, np.inf)
            values = BEND * np.arcsinh(pearson)
        if self.offset is not None:
            values = values - of_genes(self.offset)[group]
        if self.covariates is not None and self.slopes is not None:
            values = values - self.covariates[cells].astype(dtype) @ of_genes(self.slopes)
        if self.excess is not None:
            values = values + self.excess[cells, None].astype(dtype) * of_genes(self.loading)[group]
        return values

    def arrays(self, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """Those of the named arrays that this model has."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def of_cells(self, cells: slice) -> "Residuals":
        return replace(self, **{k: v[cells] for k, v in self.arrays(PER_CELL).items()})

    def of_genes(self, genes: np.ndarray) -> "Residuals":
        return replace(self, **{k: v[:, genes] for k, v in self.arrays(SHARED).items()})


def own_parts(values: Matrix) -> list[slice]:
    """This process's cells, in spans whose dense values stay near a core's cache."""
    return row_spans(values, processes.own_rows(values.shape[0]), VALUES_A_PART)


def with_counts(
    model: Residuals, counts: Matrix, observed: np.ndarray, backend: Backend
) -> Residuals:
    """Add each group's rates, and each gene's φ by the method of moments."""
    assert model.size is not None
    size, n_groups = model.size, model.group.max() + 1

    def work(cells: slice) -> np.ndarray:
        block, seen = read_rows(counts, cells).astype(np.float64), observed[cells]
        squared = block.power(2) if sparse.issparse(block) else block**2
        terms = (block, seen), (block, seen * size[cells]), (squared, seen)
        return np.array([group_sums(y, model.group[cells], n_groups, w) for y, w in terms])

    total, by_size, squares = processes.summed(sum(backend.map(work, own_parts(counts), "Depth")))
    n_cells, sizes, square_sizes = (
        np.bincount(model.group, observed * size**power)[:, None] for power in (0, 1, 2)
    )
    varies = squares * n_cells > total**2 * (1 + 1e-12)
    rate = varies * total / np.maximum(sizes, 1e-300)
    expected = rate**2 * square_sizes
    extra = (varies * (squares - 2 * rate * by_size + expected - total)).sum(axis=0, keepdims=True)
    overdispersion = np.maximum(extra, 0) / np.maximum(expected.sum(axis=0, keepdims=True), 1e-300)
    return replace(model, rate=rate, overdispersion=overdispersion)


def with_means(
    model: Residuals, values: Matrix, observed: np.ndarray, backend: Backend
) -> Residuals:
    """Add each group's means, and the least-squares slopes of the covariates within groups."""
    group, n_groups = model.group, model.group.max() + 1
    n_cells = np.maximum(np.bincount(group, observed), 1)[:, None]
    covariates = np.zeros((len(group), 0)) if model.covariates is None else model.covariates
    centres = group_sums(covariates, group, n_groups, observed) / n_cells
    design = (covariates - centres[group]) * observed[:, None]

    def work(cells: slice) -> np.ndarray:
        block = model(dense(read_rows(values, cells), np.float64), cells)
        sums = group_sums(block, group[cells], n_groups, observed[cells])
        return np.vstack([sums, design[cells].T @ block])

    sums = processes.summed(sum(backend.map(work, own_parts(values), "Means")))
    precision = np.linalg.pinv(design.T @ design / len(group), 1e-9, hermitian=True) / len(group)
    slopes = precision @ sums[n_groups:]
    offset = sums[:n_groups] / n_cells - centres @ slopes
    return replace(model, offset=offset, slopes=slopes if len(slopes) else None)
