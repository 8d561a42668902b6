"""Loom files: an HDF5 matrix of genes × cells, with arrays about its rows and columns."""

from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp.devices import spans
from jcoexp.errors import InputError, listing

CELL_IDS, GENE_NAMES = ("CellID", "obs_names", "cell_names"), ("Gene", "var_names", "gene_names")


def read_loom(path: Path) -> ad.AnnData:
    """The main matrix, the layers, and the attributes of cells and genes."""
    try:
        with h5py.File(path) as file:
            obs, obsm = _attributes(file["col_attrs"], CELL_IDS, path)
            var, varm = _attributes(file["row_attrs"], GENE_NAMES, path)
            layers = {name: _by_cells(each) for name, each in file.get("layers", {}).items()}
            return ad.AnnData(
                _by_cells(file["matrix"]), obs, var, obsm=obsm, varm=varm, layers=layers
            )
    except (OSError, KeyError) as error:
        raise InputError(f"{path} cannot be read as loom: {error}") from error


def _by_cells(matrix: h5py.Dataset) -> sparse.csr_matrix:
    parts = spans(matrix.shape[1], max(2**24 // matrix.shape[0], 1))
    return sparse.vstack([sparse.csr_matrix(matrix[:, cells].T) for cells in parts], "csr")


def _attributes(
    group: h5py.Group, ids: tuple[str, ...], path: Path
) -> tuple[pd.DataFrame, dict[str, Any]]:
    arrays = {
        name: each.asstr("utf-8")[:] if h5py.check_string_dtype(each.dtype) else each[:]
        for name, each in group.items()
    }
    if (name := next((each for each in ids if each in arrays), None)) is None:
        raise InputError(f"{path} has none of {listing(ids)} among {listing(arrays, 10)}. Add one.")
    index = pd.Index(np.asarray(arrays.pop(name), str))
    table = pd.DataFrame({name: each for name, each in arrays.items() if each.ndim == 1}, index)
    return table, {name: each for name, each in arrays.items() if each.ndim > 1}
