"""Modules as a table or as gene sets."""

import os
from pathlib import Path

import anndata as ad

from jcoexp import get
from jcoexp.io.gene_sets import write_gmt
from jcoexp.io.table_writer import write_table


def write_modules(adata: ad.AnnData, path: str | os.PathLike[str], key: str = "sclm") -> None:
    """Write the modules that ``jx.tl.sclm`` found.

    A .gmt file has a gene set for each module. Any format of `write_table` has the rows of
    ``jx.get.modules`` for the analysed genes, by module, with the genes of none last.
    """
    if Path(path).name.lower().endswith((".gmt", ".gmt.gz")):
        return write_gmt(get.gene_lists(adata, key), path)
    table = get.modules(adata, key)
    order = [name for name in ("module", "hub_rank") if name in table]
    table = table[table.pop("analysed")].sort_values(order, kind="stable")
    return write_table(table.rename_axis("gene"), path)
