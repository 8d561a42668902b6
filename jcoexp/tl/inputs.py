"""What an analysis is given beside the AnnData: lists of genes, scores and other datasets."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get, io
from jcoexp._adata.columns import name_fractions, require_key
from jcoexp._adata.logged import Logged
from jcoexp._adata.record import as_named
from jcoexp.errors import InputError, listing
from jcoexp.io.readers.annotations import read_annotations
from jcoexp.io.readers.grid import is_table
from jcoexp.options import ReadOptions
from jcoexp.tl.modules.scores import module_scores


def named_lists(lists: Any, file: Path | None = None) -> dict[str, list[str]]:
    """Lists from a mapping, one list, a table of ``group`` and ``gene``, or a Series of each
    gene's label; or from a file of such a table, or a GMT."""
    if file is not None:
        if lists is not None:
            raise InputError("lists and list_file contradict each other. Pass one of them.")
        if not (is_table(file) or file.suffix.lower() == ".parquet"):
            return io.read_gmt(file)
        table = read_annotations(file, "list_file", pd.Index([]), ReadOptions())
        lists = pd.DataFrame({name.lower(): table.ids(name) for name in table.columns})
        lists = lists.mask(lists == "")
    if not isinstance(lists, Iterable) or isinstance(lists, str):
        raise InputError(
            f"lists={str(lists)!r} is no list of genes. Pass several names, or a file as list_file."
        )
    if isinstance(lists, pd.Series) and not pd.api.types.is_integer_dtype(lists.index):
        lists = pd.DataFrame({"group": lists, "gene": lists.index})
    if isinstance(lists, pd.DataFrame):
        if "gene" not in lists:
            raise InputError(f"A table of lists needs a column gene; it has {listing(lists)}.")
        lists = lists.assign(group=lists.get("group", lists.get("module", "genes")))
        lists = lists.dropna(subset="gene")
        lists = dict(iter(lists.groupby("group", sort=False, observed=True)["gene"]))
    elif not isinstance(lists, Mapping):
        lists = {"genes": lists}
    return get.gene_lists(lists)


def opened(data: Any) -> ad.AnnData:
    """An AnnData, or the one in a file."""
    if isinstance(data, ad.AnnData):
        return data
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Expected an AnnData or a path, and got {type(data).__name__}.")
    return io.read(data)


def require_module(modules: Iterable[str], name: str) -> None:
    """Raise unless there is a module of that name."""
    require_key(modules, name, "module", "the result", "Pass one of them.")


def setting(adata: ad.AnnData, key: str, name: str) -> Any:
    """A setting of the result under ``key``; None if there is no such result or setting."""
    return adata.uns.get(key, {}).get("settings", {}).get(name)


def batch_column(adata: ad.AnnData, key: str) -> str | None:
    """The obs column that told the fit's datasets apart, if there are several."""
    column = setting(adata, key, "batch_key")
    return column if column in adata.obs and adata.obs[column].nunique() > 1 else None


def some_cells(adata: ad.AnnData, most: int, seed: int = 0) -> np.ndarray:
    """Positions of at most that many cells, in an order that their names and the seed decide."""
    return np.argsort(name_fractions(adata.obs_names, seed), kind="stable")[:most]


def expression_of(adata: ad.AnnData, key: str, layer: str | None = None) -> Logged:
    """Log values, from where the fit read its own unless a ``layer`` is named."""
    layer = layer or setting(adata, key, "layer")
    return Logged.of(adata, layer, setting(adata, key, "size_factor_key"))


def scores_of(adata: ad.AnnData, key: str) -> pd.DataFrame:
    """Cells × modules: the scores that `score_modules` stored, or else new ones, not stored."""
    scores = adata.obsm.get(f"{key}_scores")
    if scores is None:
        rates = replace(expression_of(adata, key), logarithm=False)
        scores = module_scores(adata, get.gene_lists(adata, key), rates)[0]
    scores = as_named(scores).dropna(axis=1, how="all")
    if scores.empty:
        raise InputError(f"The result {key!r} has no modules, so its cells have no scores.")
    return scores
