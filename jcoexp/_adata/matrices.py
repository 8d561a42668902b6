"""The matrices of an AnnData, and links to those that stay on disk."""

from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from jcoexp._adata.columns import require_key
from jcoexp.devices import Matrix, read_rows, row_spans
from jcoexp.errors import InputError, listing


def find_matrix(adata: ad.AnnData, layer: str | None) -> Matrix:
    """``adata.X`` or a layer, in a form whose rows are quick to take."""
    if layer is not None:
        remedy = "Pass layer=None if the values are in adata.X."
        require_key(adata.layers, layer, "layer", "adata.layers", remedy)
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise InputError(
            f"adata.X is empty. Pass layer= one of {listing(filter(None, adata.layers))}."
        )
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
