"""The matrix that a tool analyses: finding it, checking it, and telling what it holds."""

from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from jcoexp._adata.columns import numbers, require_none, require_unique_genes
from jcoexp._adata.depth import whole_depth
from jcoexp._adata.matrices import find_matrix
from jcoexp.devices import Backend, Matrix, dense, in_memory, processes, read_rows, row_spans
from jcoexp.errors import InputError, listing

LARGEST_LOG = 32
"""No logarithm of an expression value is larger: 2³² is 4 × 10⁹."""


@dataclass(frozen=True)
class Values:
    """A checked matrix of all genes."""

    matrix: Matrix
    name: str
    lowest: float
    highest: float
    whole: bool
    """Whether every value is a whole number."""
    totals: np.ndarray
    """Each cell's sum over all genes, those that ``jx.pp.prepare`` dropped included."""
    own_totals: bool
    """Whether the matrix still holds nearly all that went into the totals."""

    @property
    def raw_counts(self) -> bool:
        return self.whole and self.lowest >= 0

    def load(self, genes: np.ndarray, dtype: np.dtype, cells: slice, *, copy: bool) -> Matrix:
        """Some cells and genes in memory, sparse if they are."""
        if in_memory(self.matrix):
            chosen = read_rows(self.matrix, cells, genes)
            converted = chosen.astype(dtype, copy=False)
            return converted.copy() if copy and converted is chosen else converted
        parts = [
            read_rows(self.matrix, rows, genes).astype(dtype)
            for rows in row_spans(self.matrix, cells)
        ]
        return (
            sparse.csr_array(sparse.vstack(parts))
            if sparse.issparse(parts[0])
            else np.vstack(parts)
        )


def read_values(adata: ad.AnnData, layer: str | None, backend: Backend) -> Values:
    """``adata.X`` or a layer, after one pass that checks every value."""
    if adata.n_obs < 2 or adata.n_vars < 2:
        raise InputError(
            f"adata has {adata.n_obs} cells and {adata.n_vars} genes; it needs two of each."
        )
    require_unique_genes(adata)
    matrix, name = find_matrix(adata, layer), "adata.X" if layer is None else f"layer {layer!r}"
    if matrix.dtype.kind not in "buif":
        raise InputError(f"{name} holds {matrix.dtype}, not real numbers. Convert it with astype.")
    own = row_spans(matrix, processes.own_rows(adata.n_obs))
    parts = backend.map(lambda rows: _survey(read_rows(matrix, rows)), own, "Checking")
    *summaries, totals = zip(*parts, strict=True)
    lowest, highest, whole = processes.gathered(np.transpose(summaries)).T
    kept = processes.gathered(np.concatenate(totals))
    totals = whole_depth(adata, kept)
    with np.errstate(invalid="ignore", over="ignore"):
        own_totals = bool(kept.sum() >= 0.8 * totals.sum())
    values = Values(matrix, name, lowest.min(), highest.max(), whole.all(), totals, own_totals)
    if (bad := ~np.isfinite(values.totals)).any():
        rows = dense(read_rows(matrix, np.flatnonzero(bad)[:100]), np.float64)
        genes = listing(adata.var_names[~np.isfinite(rows).all(axis=0)])
        remedy = f"The genes include {genes}. Replace those values, or remove the cells or genes."
        require_none(bad, adata.obs_names, f"{name} has NaN or infinity", remedy)
    return values


def _survey(block: Any) -> tuple[float, float, bool, np.ndarray]:
    data = block.data if sparse.issparse(block) else np.asarray(block).ravel(order="K")
    with np.errstate(invalid="ignore", over="ignore"):
        whole = data.dtype.kind != "f" or (_is_whole(data[:4096]) and _is_whole(data))
        if sparse.issparse(block):
            totals = block @ np.ones(block.shape[1])
        else:
            totals = np.einsum("ij->i", block, dtype=np.float64, casting="unsafe")
    return float(data.min(initial=0)), float(data.max(initial=0)), whole, totals


def _is_whole(data: np.ndarray) -> bool:
    return bool((data == np.rint(data)).all())


def size_factors(adata: ad.AnnData, key: str, values: Values) -> np.ndarray:
    """A column of size factors. Only an empty cell may have zero, and is given the smallest."""
    factors = numbers(adata.obs, key, "size_factor_key")
    bad = (factors < 0) | ((factors == 0) & (values.totals > 0))
    require_none(bad, adata.obs_names, f"obs[{key!r}] is not positive", "Pass unlogged factors.")
    return np.maximum(factors, factors.min(where=factors > 0, initial=np.finfo(np.float32).max))


def require_some(values: Values) -> None:
    """Raise if there is nothing to analyse."""
    if values.highest == values.lowest == 0:
        raise InputError(f"{values.name} is all zeros.")


def are_counts(adata: ad.AnnData, values: Values) -> bool:
    """Whether the values are counts, which may be fractional, and neither logged nor scaled."""
    if values.lowest < 0 or values.whole or values.highest >= LARGEST_LOG:
        return values.lowest >= 0
    return not ((values.name == "adata.X" and "log1p" in adata.uns) or _logged(values.matrix))


def require_counts(adata: ad.AnnData, values: Values) -> None:
    """Raise if the values are scaled or logged, and say where the counts seem to be."""
    require_some(values)
    if are_counts(adata, values):
        return
    found = f"looks logged (its largest value is {values.highest:.3g})"
    if values.lowest < 0:
        found = f"has negative values (down to {values.lowest:.3g}), so it is scaled"
    layers = [key for key in adata.layers if key is not None and _counts(adata.layers[key])]
    if layers:
        remedy = f"Pass layer={layers[0]!r}, which holds counts."
    elif adata.raw is not None and _counts(adata.raw.X):
        remedy = "adata.raw holds counts: pass adata.raw.to_adata()."
    else:
        remedy = "No layer holds counts, nor does adata.raw: load the raw data."
    raise InputError(f"scLM needs counts, but {values.name} {found}. {remedy}")


def _sample(matrix: Matrix, n_cells: int = 256) -> np.ndarray:
    rows = np.unique(np.linspace(0, matrix.shape[0] - 1, n_cells).astype(int))
    return dense(read_rows(matrix, rows), np.float64)


def _counts(matrix: Matrix) -> bool:
    sample = _sample(matrix)
    return sample.min() >= 0 and sample.max() > 1 and _is_whole(sample)


def _logged(matrix: Matrix) -> bool:
    """Tell logarithms from fractional counts by two signs, of which sparse data show the first."""
    sample = _sample(matrix)
    smallest = sample.min(axis=1, where=sample > 0, initial=np.inf, keepdims=True)
    above = sample > smallest
    for base in (np.e, 2, 10):
        # With the logarithm undone, a cell's values are whole multiples of its count of one.
        ratio = (np.expm1(np.log(base) * sample) / np.expm1(np.log(base) * smallest))[above]
        if len(ratio) and np.mean(np.abs(ratio - np.rint(ratio)) < 1e-3 * np.sqrt(ratio)) > 0.7:
            return True
    # Counts vary at least as much as their mean. The logarithms of abundant genes vary far less.
    abundant = sample[:, np.argsort(-sample.mean(axis=0))[: max(sample.shape[1] // 20, 1)]]
    return bool(np.median(abundant.var(axis=0) / (abundant.mean(axis=0) + 1e-12)) < 0.3)
