"""The named lists of genes that an analysis is asked about."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd

from jcoexp import io
from jcoexp.errors import InputError


def named_lists(lists: Any) -> dict[str, list[str]]:
    """Lists given as a mapping, a GMT file, a table of ``group`` and ``gene``, or one list."""
    if isinstance(lists, str | os.PathLike):
        if not Path(lists).expanduser().is_file():
            raise InputError(
                f"lists={str(lists)!r} is no file. Pass modules, variable_degree, hubs, "
                "several gene names, or a GMT file."
            )
        lists = io.read_gmt(lists)
    elif isinstance(lists, pd.DataFrame):
        if not {"group", "gene"} <= set(lists):
            raise InputError("A table given as lists needs the columns group and gene.")
        lists = dict(iter(lists.groupby("group", sort=False, observed=True)["gene"]))
    elif not isinstance(lists, Mapping):
        lists = {"genes": lists}
    return {str(name): list(dict.fromkeys(map(str, genes))) for name, genes in lists.items()}


def opened(data: Any) -> ad.AnnData:
    """An AnnData, or the one in a file."""
    if isinstance(data, ad.AnnData):
        return data
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Expected an AnnData or a path, and got {type(data).__name__}.")
    return io.read(data)
