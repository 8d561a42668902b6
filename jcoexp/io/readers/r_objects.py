"""R's rds and rda files, where they hold one matrix of genes × cells."""

import warnings
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp.errors import InputError, require_extra
from jcoexp.options import ReadOptions


def read_r(path: Path, options: ReadOptions) -> ad.AnnData:
    """A named matrix, a dgCMatrix or a data frame of numbers. Genes are in rows, as is R's custom."""
    single = path.suffix.lower() == ".rds"
    line = f'x <- readRDS("{path.name}")' if single else f'x <- get(load("{path.name}"))'
    remedy = f'Convert a Seurat or SingleCellExperiment object in R: {line}; anndataR::write_h5ad(x, "{path.stem}.h5ad")'
    try:
        rdata = require_extra("rdata", "r", "An R file")
    except InputError as error:
        raise InputError(f"{error} {remedy}") from error
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class that it does not know
            objects = [rdata.read_rds(path)] if single else list(rdata.read_rda(path).values())
    except Exception as error:  # rdata has no error of its own
        raise InputError(f"rdata cannot read {path}: {error}. {remedy}") from error
    if len(found := list(filter(None, map(_matrix, objects)))) != 1:
        raise InputError(
            f"{path} holds {len(found)} matrices of numbers with named rows and columns. {remedy}"
        )
    values, *names = found[0]
    rows, columns = (pd.DataFrame(index=pd.Index(np.asarray(each, str))) for each in names)
    if options.genes_in == "columns":
        return ad.AnnData(sparse.csr_matrix(values), rows, columns)
    return ad.AnnData(sparse.csr_matrix(values.T), columns, rows)


def _matrix(value: Any) -> tuple[Any, Any, Any] | None:
    """The values, and the names of their rows and columns."""
    if isinstance(value, pd.DataFrame):
        numeric = (
            all(dtype.kind in "iuf" for dtype in value.dtypes)
            and value.index.dtype.kind not in "iu"
        )
        return (
            (value.to_numpy(float, na_value=np.nan), value.index, value.columns)
            if numeric
            else None
        )
    if getattr(value, "ndim", 0) == 2 and len(getattr(value, "coords", ())) == 2:
        return (
            (value.values, *(value.coords[axis].values for axis in value.dims))
            if value.dtype.kind in "iuf"
            else None
        )
    if "dgCMatrix" in np.ravel(getattr(value, "class", ())) and all(
        each is not None for each in value.Dimnames
    ):
        return sparse.csc_matrix((value.x, value.i, value.p), tuple(value.Dim)), *value.Dimnames
    return None
