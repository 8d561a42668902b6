"""The commands that convert data and export results, and how every command loads its data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

import jcoexp as jx
from jcoexp.cli.base import Output, options_of, with_flags
from jcoexp.cli.outputs import is_same, keep_labels, require_other
from jcoexp.options import NetworkExportOptions, PrepareOptions, ReadOptions
from jcoexp.options.analyses import Use
from jcoexp.options.exporting import ProgramTable

if TYPE_CHECKING:
    from anndata import AnnData

export = App(name="export")


def load(sources: Sequence[Path], output: Path, options: Mapping[str, Any]) -> AnnData:
    """Read and prepare data that are to be written to ``output``, which is checked first."""
    reading, preparing = options_of(ReadOptions, options), options_of(PrepareOptions, options)
    target = jx.io.check_output(output)
    in_place = any(is_same(target, path) for path in sources)
    if in_place and len(sources) > 1:
        raise jx.InputError(f"The output {output} is one of several inputs. Name another file.")
    adata = jx.read(sources, **reading)
    if in_place and "labels" in reading:
        earlier = jx.read(sources, backed=True).obs
        if earlier.index.equals(adata.obs_names):  # or else cells were dropped, which is refused
            keep_labels(adata.obs, earlier)
    samples = reading.get("batch_key")
    if samples in adata.obs:
        preparing.setdefault("sample_key", samples)
    prepared = jx.pp.prepare(adata, **preparing)
    unplaced = "coordinates" in reading and "cells_left_out" in adata.uns
    if in_place and (unplaced or prepared.shape != adata.shape):
        raise jx.InputError(
            f"The output {output} is the input, which would lose the cells or genes that were "
            "dropped. Name another file."
        )
    return prepared


@with_flags(ReadOptions, PrepareOptions)
def convert(*sources: Path, output: Output, **options: Any) -> None:
    """
    Parameters
    ----------
    sources
        Instruments' folders, 10x matrices, tables, h5ad files or zarr stores. Several are several
        datasets, aligned by gene name.
    output
        Where to write: .h5ad or .zarr.
    """
    adata = load(sources, output, options)
    jx.write(adata, output)
    print(f"{adata.n_obs:,} cells × {adata.n_vars:,} genes written to {output}")


@export.command
@with_flags(NetworkExportOptions)
def edges(result: Path, /, *, output: Output, **options: Any) -> None:
    """Write the edges of every cell, or of each group of cells.

    Parameters
    ----------
    result
        What jcoexp cssn wrote.
    output
        A .parquet, .csv, .tsv, .csv.gz, .tsv.gz or .xlsx file.
    """
    settings = NetworkExportOptions.parse(options)
    if "min_frequency" in options and settings.groupby is None:
        raise jx.InputError("min_frequency is a share of a group's cells. Pass groupby= as well.")
    networks, cells, groups = _selected(result, settings)
    if groups is None:
        count = jx.io.write_edges(networks, output, cells=cells, genes=settings.genes)
    else:
        shared: dict[str, Any] = {"genes": settings.genes, "min_frequency": settings.min_frequency}
        table = jx.io.group_edges(networks, cells=cells, groups=groups, **shared)
        jx.io.write_table(table, output)
        count = len(table)
    print(f"{count:,} edges written to {output}")


@export.command
@with_flags(NetworkExportOptions)
def graph(result: Path, /, *, output: Output, **options: Any) -> None:
    """Write the network of one cell, or the edges that a group shares, for Cytoscape.

    Parameters
    ----------
    result
        What jcoexp cssn wrote.
    output
        A .graphml file.
    """
    settings = NetworkExportOptions.parse(options)
    if settings.groupby is not None and settings.group is None:
        raise jx.InputError("A graph is of one group. Pass group= with its name.")
    networks, cells, _ = _selected(result, settings)
    found = jx.io.to_networkx(
        networks, cells, genes=settings.genes, min_frequency=settings.min_frequency
    )
    jx.io.write_graphml(found, output)
    print(f"{len(found):,} genes and {found.number_of_edges():,} edges written to {output}")


@export.command
def modules(
    result: Path,
    /,
    *,
    output: Output,
    key: str = "sclm",
    use: Use = "modules",
    table: ProgramTable | None = None,
) -> None:
    """Write the modules or the programs, as a table or as gene sets.

    Parameters
    ----------
    result
        What jcoexp sclm wrote.
    output
        A .gmt file, or a .csv, .tsv, .xlsx or .parquet table.
    key
        The name under which the result is stored.
    use
        Write the modules, or the programs.
    table
        Which table of the programs to write; by default their members.
    """
    require_other(output, [result])
    jx.io.write_modules(jx.read(result, backed=True), output, key, use=use, table=table)
    print(f"{(table or use).capitalize()} written to {output}")


def _selected(result: Path, settings: NetworkExportOptions) -> tuple[Any, Any, Any]:
    """The networks, the positions of the chosen cells, and each cell's group if there are any."""
    from jcoexp._adata.columns import positions, require_key

    if settings.group is not None and settings.groupby is None:
        raise jx.InputError("Pass groupby= with the column that holds this group.")
    adata = jx.read(result, backed=True)
    networks = jx.get.networks(adata, settings.key, threshold=settings.threshold)
    cells = positions(settings.cells, networks.cells, "cells")
    if settings.groupby is None:
        return networks, cells, None
    require_key(adata.obs, settings.groupby, "groupby", "adata.obs")
    groups = adata.obs[settings.groupby]
    if settings.group is not None:
        texts = groups.astype(str)
        require_key(texts.unique(), settings.group, "group", f"obs[{settings.groupby!r}]")
        cells = cells[texts.to_numpy()[cells] == settings.group]
    return networks, cells, groups
