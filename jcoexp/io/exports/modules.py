"""Modules and programs as tables or as gene sets."""

import os
from pathlib import Path

import anndata as ad
import pandas as pd

from jcoexp import get
from jcoexp.errors import InputError
from jcoexp.get.program_table import some_programs
from jcoexp.io.gene_sets import write_gmt
from jcoexp.io.table_writer import write_table
from jcoexp.options.analyses import Use
from jcoexp.options.exporting import ModuleExportOptions, ProgramTable

ROWS = {"usage": "cell", "support": "program"}
"""What a row of these tables is. In the others it is a gene."""


def write_modules(
    adata: ad.AnnData,
    path: str | os.PathLike[str],
    key: str = "sclm",
    *,
    use: Use = "modules",
    table: ProgramTable | None = None,
) -> None:
    """Write the modules or the programs that ``jx.tl.sclm`` found.

    A .gmt file has a gene set for each module. Any format of `write_table` has the rows of
    ``jx.get.modules`` for the analysed genes, by module, with the genes of none last.

    With ``use="programs"``, the gene sets are those of `jcoexp.get.Programs.gene_lists`, and the
    table has a row for each of their members. ``table`` chooses a field of ``jx.get.programs``
    instead, and implies the programs.
    """
    ModuleExportOptions.parse({"use": use, "table": table})
    as_sets = Path(path).name.lower().endswith((".gmt", ".gmt.gz"))
    if use == "programs" or table is not None:
        programs = some_programs(adata, key)
        if table is None or table == "members":
            if as_sets:
                return write_gmt(programs.gene_lists(), path)
            return write_table(_members(programs), path)
        if as_sets:
            raise InputError(
                f"A GMT holds gene sets, not the table {table!r}. Write .csv or .xlsx."
            )
        return write_table(getattr(programs, table).rename_axis(ROWS.get(table, "gene")), path)
    if as_sets:
        return write_gmt(get.gene_lists(adata, key), path)
    genes = get.modules(adata, key)
    order = [name for name in ("module", "hub_rank") if name in genes]
    genes = genes[genes.pop("analysed")].sort_values(order, kind="stable")
    return write_table(genes.rename_axis("gene"), path)


def _members(programs: get.Programs) -> pd.DataFrame:
    """A row for each list and gene. ``group`` and ``gene`` make it a file of lists too."""
    fields = {"loading": programs.loadings, "sd": programs.sd, "probability": programs.probability}
    rows = [
        (group, gene, name, *(values.at[gene, name] for values in fields.values()))
        for group, genes in programs.gene_lists().items()
        for name in [group.removesuffix("_down")]
        for gene in genes
    ]
    return pd.DataFrame(rows, columns=["group", "gene", "program", *fields])
