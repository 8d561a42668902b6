"""What an analysis is given beside the AnnData: lists of genes, scores and other datasets."""

import os
import re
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
from jcoexp.get.module_table import ModuleSource
from jcoexp.get.program_table import some_programs
from jcoexp.io.readers.annotations import read_annotations
from jcoexp.io.readers.grid import is_table
from jcoexp.options import ReadOptions
from jcoexp.options.analyses import Use, UseOptions
from jcoexp.tl.modules.scores import module_scores

NOUNS = {"modules": ("module", "score"), "programs": ("program", "usage")}
"""What one of each is called, and its value in a cell."""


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


def lists_of(source: ModuleSource, key: str, use: Use) -> dict[str, list[str]]:
    """The genes of each module or program. Those that fall with ``P1`` are the list ``P1_down``."""
    if use == "modules":
        return get.gene_lists(source, key)
    if not isinstance(source, ad.AnnData):
        raise InputError("use='programs' is for a fitted result. Leave it out with lists of genes.")
    return some_programs(source, key).gene_lists()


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
    return Logged.from_adata(adata, layer, setting(adata, key, "size_factor_key"))


def use_of(adata: ad.AnnData, key: str, name: str | None) -> Use:
    """Whether a name is a program's, as P3 is unless `score_modules` scored a list of that name."""
    scored = name in getattr(adata.obsm.get(f"{key}_scores"), "columns", [])
    return "programs" if re.fullmatch(r"P\d+", str(name)) and not scored else "modules"


def named_score(adata: ad.AnnData, key: str, name: str) -> tuple[np.ndarray, str, str]:
    """A module's score or a program's usage in each cell, with a title and the name of the value."""
    use = use_of(adata, key, name)
    scores, (noun, value) = scores_of(adata, key, use), NOUNS[use]
    require_module(scores, name)
    return scores[name].to_numpy(), f"{noun.capitalize()} {name}", value


def scores_of(adata: ad.AnnData, key: str, use: Use = "modules") -> pd.DataFrame:
    """Cells × modules: the scores that `score_modules` stored, or else new ones, not stored.

    Or cells × programs: the usages of the fit, or those that `score_programs` stored.
    """
    if UseOptions.parse({"use": use}).use == "programs":
        usage: Any = adata.obsm.get(f"{key}_usage")
        if usage is None or not usage.shape[1]:
            usage = some_programs(adata, key).usage
        return usage.dropna(axis=1, how="all")
    scores = adata.obsm.get(f"{key}_scores")
    if scores is None:
        if key not in adata.uns and f"{key}_usage" in adata.obsm:
            raise InputError(
                "These cells have usages and no module scores. Pass use='programs', or run "
                "jx.tl.score_modules."
            )
        rates = replace(expression_of(adata, key), logarithm=False)
        scores = module_scores(adata, get.gene_lists(adata, key), rates)[0]
    scores = as_named(scores).dropna(axis=1, how="all")
    if scores.empty:
        raise InputError(f"The result {key!r} has no modules, so its cells have no scores.")
    return scores
