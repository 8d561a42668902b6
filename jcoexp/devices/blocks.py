"""Cutting a cells × genes matrix, dense or sparse, in memory or on disk, into blocks."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

type Matrix = Any
"""Cells × genes: anything with a ``shape`` whose row slices are NumPy or SciPy CSR arrays."""


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(length)``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def row_spans(matrix: Matrix, rows: slice = slice(None), values: int = 2**22) -> list[slice]:
    """Spans that cover some rows, and hold about that many values each, counting zeros."""
    start, stop, _ = rows.indices(matrix.shape[0])
    pieces = spans(stop - start, max(values // matrix.shape[1], 1))
    return [slice(start + piece.start, start + piece.stop) for piece in pieces]


def in_memory(matrix: Matrix) -> bool:
    """Whether ``matrix`` is an array, and not a part of an open file."""
    return isinstance(matrix, np.ndarray) or sparse.issparse(matrix)


def round_up(length: int, multiple: int) -> int:
    """The smallest multiple of ``multiple`` that holds ``length``."""
    return -(-length // multiple) * multiple


def bucket(length: int, steps: int = 1) -> int:
    """The next of ``steps`` sizes to a doubling, so that few shapes are compiled."""
    return round_up(length, max(2 ** (int(length) - 1).bit_length() // (2 * steps), 1))


def read_rows(matrix: Matrix, rows: slice | np.ndarray, columns: np.ndarray | None = None) -> Any:
    """Some rows and columns of ``matrix`` in memory, sparse if it is."""
    if isinstance(rows, slice):
        everything = in_memory(matrix) and rows.indices(matrix.shape[0]) == (0, matrix.shape[0], 1)
        block = matrix if everything else matrix[rows]
    elif len(rows) and (np.diff(rows) == 1).all():
        block = matrix[int(rows[0]) : int(rows[-1]) + 1]
    elif in_memory(matrix):
        block = matrix[rows]
    else:  # files are read in increasing order, each row once
        unique, inverse = np.unique(rows, return_inverse=True)
        block = matrix[unique][inverse]
    if isinstance(block, sparse.spmatrix):  # as files give, and on which * is a matrix product
        block = sparse.csr_array(block)
    whole = columns is None or np.array_equal(columns, np.arange(matrix.shape[1]))
    return block if whole else block[:, columns]


def dense(block: Any, dtype: DTypeLike) -> np.ndarray:
    """A block as a NumPy array, which may share its memory."""
    if sparse.issparse(block):
        return block.astype(dtype, copy=False).toarray()
    return np.asarray(block, dtype)


def pad_rows(array: np.ndarray, length: int) -> np.ndarray:
    """``array`` with rows of zeros added up to ``length``."""
    if len(array) == length:
        return array
    padded = np.zeros((length, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded
