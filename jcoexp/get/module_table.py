"""``jx.get.modules`` and ``jx.get.gene_lists``."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import InputError
from jcoexp.io.record import open_record, slot
from jcoexp.io.stored_modules import module_column

ModuleSource: TypeAlias = ad.AnnData | Mapping[str, Iterable[str]]
"""A fitted AnnData, or the genes of each module by its name."""


def modules(adata: ad.AnnData, key: str = "sclm") -> pd.DataFrame:
    """The modules that ``jx.tl.sclm`` found, a row a gene.

    The columns are ``module``, ``analysed``, ``acceptance``, and the posterior mean and standard
    deviation of each dimension of z (``z1``, ``z1_sd``, …).
    """
    open_record(adata, key, "sclm")
    z, spread = (np.asarray(slot(adata, "varm", f"{key}_{name}", "sclm")) for name in ("z", "z_sd"))
    columns = {
        "module": slot(adata, "var", module_column(key), "sclm"),
        "analysed": ~np.isnan(z).any(axis=1),
        "acceptance": slot(adata, "var", f"{key}_acceptance", "sclm"),
        **{f"z{k + 1}": column for k, column in enumerate(z.T)},
        **{f"z{k + 1}_sd": column for k, column in enumerate(spread.T)},
    }
    return pd.DataFrame(columns, adata.var_names)


def gene_lists(source: ModuleSource, key: str = "sclm") -> dict[str, list[str]]:
    """The genes of each module: of a fitted AnnData, hubs first, or of a mapping, each once.

    A module whose genes were all removed from the AnnData is left out.
    """
    if isinstance(source, ad.AnnData):
        table = modules(source, key)
        if "hub_rank" in table:
            table = table.sort_values("hub_rank", kind="stable")
        groups = table.groupby("module", observed=True)
        return {str(name): group.index.tolist() for name, group in groups}
    if not isinstance(source, Mapping) or any(
        isinstance(genes, str) or not isinstance(genes, Iterable) for genes in source.values()
    ):
        raise InputError(
            "Modules must be a fitted AnnData, or a mapping from each name to a list of genes, "
            "such as {'interferon': ['ISG15', 'MX1']}."
        )
    return {str(name): list(dict.fromkeys(map(str, genes))) for name, genes in source.items()}
