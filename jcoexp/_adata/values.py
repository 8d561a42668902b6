"""The values that a tool analyses: found, checked, and with each cell's depth."""

import logging
from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from jcoexp._adata.columns import numbers, require_none, require_unique_genes
from jcoexp._adata.contents import Contents
from jcoexp._adata.counts import CountsLocation, find_source
from jcoexp._adata.depth import whole_depth
from jcoexp._adata.matrices import RAW, X, describe, find_matrix, raw_matrix
from jcoexp._adata.recovery import Recovered
from jcoexp.devices import Backend, Matrix, dense, in_memory, processes, read_rows, row_spans
from jcoexp.errors import InputError, listing

log = logging.getLogger("jcoexp")


@dataclass(frozen=True)
class Values:
    """A checked matrix of all genes."""

    matrix: Matrix
    layer: str
    """Where they were read: ``"X"``, ``"raw"`` or a layer."""
    name: str
    contents: Contents
    lowest: float
    highest: float
    whole: bool
    """Whether every value is a whole number."""
    totals: np.ndarray
    """Each cell's sum over all genes, with those that only ``.raw`` has or ``prepare`` dropped."""
    own_totals: bool
    """Whether the matrix still holds nearly all that went into the totals."""

    @property
    def raw_counts(self) -> bool:
        return self.whole and self.lowest >= 0

    @property
    def linear(self) -> bool:
        """Whether the values are neither logged nor centred."""
        return self.contents.linear and self.lowest >= 0

    @property
    def flaw(self) -> str | None:
        """Why the values are not counts; None if they may be, whole or fractional."""
        negative = f"has negative values (down to {self.lowest:.3g})"
        return negative if self.lowest < 0 else self.contents.flaw

    def load(
        self, genes: np.ndarray, dtype: np.dtype, cells: slice, *, copy: bool, narrow: bool = False
    ) -> Matrix:
        """Some cells and genes in memory, sparse if they are. A file's counts may be ``narrow`` integers."""
        if in_memory(self.matrix):
            chosen = read_rows(self.matrix, cells, genes)
            converted = chosen.astype(dtype, copy=False)
            return converted.copy() if copy and converted is chosen else converted
        if narrow and self.raw_counts and self.highest < 2**16:
            dtype = np.min_scalar_type(int(self.highest))
        spans = row_spans(self.matrix, cells)
        return _stacked([read_rows(self.matrix, rows, genes).astype(dtype) for rows in spans])


def read_values(
    adata: ad.AnnData, layer: str | None, backend: Backend, *, search: bool = True
) -> Values:
    """The counts of ``adata`` if it has any, or else X, after a pass that checks every value.

    A ``layer`` says where to look. Without ``search`` it, or X, is taken as it is.
    """
    if adata.n_obs < 2 or adata.n_vars < 2:
        raise InputError(
            f"adata has {adata.n_obs} cells and {adata.n_vars} genes; it needs two of each."
        )
    require_unique_genes(adata)
    source = find_source(adata, layer, search=search)
    matrix, name = find_matrix(adata, source.layer), describe(adata, source.layer)
    own = row_spans(matrix, processes.own_rows(adata.n_obs))
    parts = backend.map(lambda rows: _survey(read_rows(matrix, rows)), own, "Checking")
    *summaries, sums = zip(*parts, strict=True)
    lowest, highest, whole = processes.gathered(np.transpose(summaries)).T
    kept = processes.gathered(np.concatenate(sums))
    _require_finite(adata, matrix, name, kept)

    summary, recovered = (lowest.min(), highest.max(), whole.all()), None
    wider = raw_matrix(adata) if source.layer == RAW and RAW not in adata.layers else matrix
    totals = whole_depth(adata, kept) if wider.shape == matrix.shape else _totals(wider, backend)
    if source.transform is not None and summary[0] >= 0:
        recovered, kept, totals = _recover(matrix, wider, source, backend)
        matrix, totals = recovered, whole_depth(adata, totals)
        if in_memory(recovered.matrix):
            matrix = _stacked(backend.each(recovered.__getitem__, row_spans(matrix, values=2**20)))
        summary, name = (0, np.inf, True), f"{name}, with its normalisation undone,"
    if source.counts and (source.layer != (layer or X) or recovered):
        log.info(f"Using the counts in {name.rstrip(',')}.")
    with np.errstate(over="ignore"):
        own_totals = bool(kept.sum() >= 0.8 * totals.sum())
    return Values(matrix, source.layer, name, source.contents, *summary, totals, own_totals)


def find_counts(adata: ad.AnnData, layer: str | None) -> Matrix:
    """The matrix that `read_values` takes, which may still have missing values or repeated genes."""
    source = find_source(adata, layer, search=True)
    matrix = find_matrix(adata, source.layer)
    return (
        _recover(matrix, matrix, source, Backend.from_options())[0] if source.transform else matrix
    )


def recovered_totals(adata: ad.AnnData, layer: str | None) -> np.ndarray | None:
    """Each cell's total of the counts that `read_values` recovers, if it recovers any."""
    source = find_source(adata, layer, search=True)
    matrix = find_matrix(adata, source.layer)
    return _recover(matrix, matrix, source, Backend.from_options())[1] if source.transform else None


def _recover(
    matrix: Matrix, wider: Matrix, source: CountsLocation, backend: Backend
) -> tuple[Recovered, np.ndarray, np.ndarray]:
    """The counts, and their totals over the genes that were counted, in ``matrix`` and ``wider``."""
    transform = source.transform
    assert transform is not None
    own = row_spans(matrix, processes.own_rows(matrix.shape[0]), 2**20)
    parts = backend.each(lambda rows: transform.units(read_rows(matrix, rows)), own, "Recovering")
    units = processes.gathered(np.concatenate(parts))
    counts = Recovered(matrix, transform.base, units)
    kept = _totals(counts, backend, transform.counted.astype(float))
    if wider.shape == matrix.shape:
        return counts, kept, kept
    return counts, kept, _totals(Recovered(wider, transform.base, units), backend)


def _totals(matrix: Matrix, backend: Backend, weights: np.ndarray | None = None) -> np.ndarray:
    vector = np.ones(matrix.shape[1]) if weights is None else weights
    own = row_spans(matrix, processes.own_rows(matrix.shape[0]), 2**20)
    parts = backend.each(lambda rows: read_rows(matrix, rows) @ vector, own)
    return processes.gathered(np.concatenate(parts))


def _stacked(parts: list[Any]) -> Matrix:
    """Sparse parts are taken from the list as they are copied, so that they are never held twice."""
    if not sparse.issparse(parts[0]):
        return np.vstack(parts)
    lengths, n_genes = (
        np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]),
        parts[0].shape[1],
    )
    end = lengths.sum()
    index = sparse.get_index_dtype(maxval=max(end, n_genes))
    data, indices = np.empty(end, parts[0].dtype), np.empty(end, index)
    while parts:
        part = parts.pop()
        data[end - part.nnz : end], indices[end - part.nnz : end] = part.data, part.indices
        end -= part.nnz
    return sparse.csr_array(
        (data, indices, lengths.cumsum(dtype=index)), (len(lengths) - 1, n_genes)
    )


def _require_finite(adata: ad.AnnData, matrix: Matrix, name: str, totals: np.ndarray) -> None:
    if (bad := ~np.isfinite(totals)).any():
        rows = dense(read_rows(matrix, np.flatnonzero(bad)[:100]), np.float64)
        genes = listing(adata.var_names[~np.isfinite(rows).all(axis=0)])
        remedy = f"The genes include {genes}. Replace those values, or remove the cells or genes."
        require_none(bad, adata.obs_names, f"{name} has NaN or infinity", remedy)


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


def not_counts(values: Values, alternative: str) -> InputError:
    """The error for a tool that needs counts, and has found none."""
    return InputError(
        f"{values.name} {values.flaw}, and no counts were found or could be recovered. Such values "
        "still follow the cells' depth, which makes unrelated genes vary together. Put the counts "
        f"in a layer and pass its name as layer, or {alternative}."
    )
