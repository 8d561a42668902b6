"""The matrices of an AnnData, and links to those that stay on disk."""

from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.columns import require_key
from jcoexp.devices import Matrix, in_memory, read_rows, row_spans
from jcoexp.errors import LAZY, InputError, listing

X, RAW = "X", "raw"
"""What ``layer`` calls ``adata.X`` and ``adata.raw``, unless a layer has that name."""


def find_matrix(adata: ad.AnnData, layer: str | None) -> Matrix:
    """X, a layer, or the genes of ``adata`` in ``.raw``, in a form whose rows are quick to take."""
    name = layer or X
    if name in adata.layers:
        return _by_rows(adata.layers[name], describe(adata, name))
    if name == RAW and adata.raw is not None:
        if (genes := raw_genes(adata)) is None:
            absent = listing(adata.var_names.difference(adata.raw.var_names))
            raise InputError(f"adata.raw lacks {absent}. Pass adata.raw.to_adata() instead.")
        matrix = raw_matrix(adata)
        return read_rows(matrix, slice(None), genes) if in_memory(matrix) else Linked(matrix, genes)
    others = [*filter(None, adata.layers), *[RAW] * (adata.raw is not None)]
    if name != X:
        remedy = "Pass layer=None if the values are in adata.X."
        require_key(others, name, "layer", "adata.layers", remedy)
    if adata.X is None:
        raise InputError(f"adata.X is empty. Pass layer= one of {listing(others)}.")
    return _by_rows(adata.X, "adata.X")


def describe(adata: ad.AnnData, layer: str) -> str:
    """A matrix's name in a message."""
    return f"layer {layer!r}" if layer in adata.layers else f"adata.{layer}"


def raw_matrix(adata: ad.AnnData) -> Matrix:
    """All the genes of ``.raw``."""
    return _by_rows(adata.raw.X, "adata.raw")


def raw_genes(adata: ad.AnnData) -> np.ndarray | None:
    """The position in ``.raw`` of each gene, or None if it lacks some.

    Genes that were renamed are known by a column that keeps their names in ``.raw``, or by one
    of ``.raw`` that has their new ones.
    """
    raw = adata.raw.var
    first = ad.utils.make_index_unique(raw.index.astype(str))
    for theirs in (first, *(pd.Index(raw[name]) for name in raw if raw[name].dtype.kind == "O")):
        if theirs.is_unique:
            names = (adata.var[name] for name in adata.var if adata.var[name].dtype.kind == "O")
            for ours in (adata.var_names, *names):
                if ours.is_unique and (genes := theirs.get_indexer(ours)).min() >= 0:
                    return genes
    return None


def _by_rows(matrix: Any, name: str) -> Matrix:
    if hasattr(matrix, "dask"):
        raise InputError(f"{name} is a dask array. {LAZY}")
    if matrix.dtype.kind not in "buif":
        raise InputError(f"{name} holds {matrix.dtype}, not real numbers. Convert it with astype.")
    if isinstance(matrix, ad.abc.CSCDataset):  # each of its rows would cost a pass over the file
        matrix = matrix.to_memory()
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    return np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix


@dataclass(frozen=True)
class Linked:
    """Some genes of a matrix that is read on demand, and checked if ``checksums`` are given."""

    matrix: Matrix
    genes: np.ndarray
    checksums: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], len(self.genes)

    def __getitem__(self, rows: slice | np.ndarray) -> Any:
        block = read_rows(self.matrix, rows, self.genes)
        if self.checksums is not None and (row_checksums(block) != self.checksums[rows]).any():
            raise InputError("The values have changed since the fit. Recompute with jx.tl.cssn.")
        return block


def row_checksums(matrix: Matrix, cells: slice = slice(None)) -> np.ndarray:
    """A number for each row that changes with any of its values, and not with their storage.

    Values are compared as float32, and summed with wrapping integers, which is exact in any order.
    """
    weights = (2 * np.arange(matrix.shape[1], dtype=np.uint64) + 1) ** 3 * np.uint64(
        0x9E3779B97F4A7C15
    )
    sums = [np.zeros(0, np.uint64)]
    for rows in row_spans(matrix, cells):
        block = read_rows(matrix, rows)
        bits = np.asarray(
            (block.data if sparse.issparse(block) else block) + np.float32(0), np.float32
        )
        bits = bits.view(np.uint32).astype(np.uint64)
        if sparse.issparse(block):
            bits = sparse.csr_array((bits, block.indices, block.indptr), block.shape)
        sums.append(bits @ weights)
    return np.concatenate(sums)
