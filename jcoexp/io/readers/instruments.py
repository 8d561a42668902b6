"""The folders that instruments and pipelines write: which file is which."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import anndata as ad

from jcoexp.errors import InputError, listing
from jcoexp.io.controls import is_control
from jcoexp.io.readers.annotations import annotate
from jcoexp.io.readers.expression import read_expression
from jcoexp.io.readers.grid import is_table
from jcoexp.io.readers.report import leave_out_cells, leave_out_features
from jcoexp.io.readers.tenx import read_h5, read_mtx
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")


class Layout(NamedTuple):
    """The end of a matrix's name, and of the names that its table of cells may have.

    Whatever comes before, such as a run's or a GEO sample's name, is the same in both.
    """

    matrix: str
    cells: tuple[str, ...] = ()


POSITIONS = ("tissue_positions.csv", "tissue_positions_list.csv", "tissue_positions.parquet")
LAYOUTS = [
    Layout(r"cell_feature_matrix\.h5", ("cells.parquet", "cells.csv")),  # Xenium
    Layout(r"cell_feature_matrix", ("cells.parquet", "cells.csv")),
    Layout(r"cell_by_gene\.csv(\.gz)?", ("cell_metadata.csv",)),  # MERSCOPE
    Layout(r"exprMat_file\.csv(\.gz)?", ("metadata_file.csv",)),  # CosMx
    Layout(r"filtered_feature_bc_matrix\.h5", POSITIONS),  # Cell Ranger and Visium
    Layout(r"filtered_feature_bc_matrix", POSITIONS),
    Layout(r"matrix\.mtx(\.gz)?", POSITIONS),
    Layout(r"filtered_gene_bc_matrices_h5\.h5"),
    Layout(r"raw_feature_bc_matrix\.h5", POSITIONS),
    Layout(r"raw_feature_bc_matrix", POSITIONS),
]
"""In order of preference, where a folder has several."""

TABLE_NAMES = {
    "expression": "expression|counts",
    "coordinates": "coordinates|positions|locations",
    "labels": "metadata|labels|annotations",
}


def read_output(path: Path, options: ReadOptions) -> ad.AnnData:
    """A table, a 10x matrix, or a folder that holds one, with the table of cells beside it."""
    if tables := _named_tables(path):
        expression = tables.pop("expression")
        found = {role: file for role, file in tables.items() if getattr(options, role) is None}
        log.info(f"Reading {listing(file.name for file in [expression, *found.values()])}.")
        adata = read_output(expression, options.replace(**found))
        for role, file in found.items():
            adata = annotate(adata, file, role, options)
        return adata
    source = path if _layout(path) or path.is_file() else _matrix_in(path)
    cells = None if options.coordinates else _cell_table(source)
    file = _matrix_in(source) if source.is_dir() else source
    if is_table(file):
        adata = read_expression(file, options.replace(coordinates=cells) if cells else options)
        if not options.unique_genes and adata.var_names.has_duplicates:
            raise InputError(
                f"{file} has duplicate gene names: "
                f"{listing(adata.var_names[adata.var_names.duplicated()].unique())}. Remove the "
                "copies, or pass unique_genes=True to number them."
            )
    elif file.suffix.lower() == ".h5":
        adata = read_h5(file, options)
    elif ".mtx" in file.suffixes[-2:]:
        adata = read_mtx(file, options)
    else:
        raise InputError(
            f"{file} is in no format that jcoexp reads: .h5ad, .zarr, a 10x .h5 or .mtx, a .csv, "
            ".tsv, .txt or .xlsx table, or an instrument's folder."
        )
    if not options.keep_controls:
        adata = leave_out_features(adata, is_control(adata.var), "control probes")
    if cells:
        adata = annotate(adata, cells, "coordinates", ReadOptions(decimal=options.decimal))
    if cells and "in_tissue" in adata.obs:
        outside = adata.obs["in_tissue"].to_numpy() == 0
        adata = leave_out_cells(adata, outside, "spots outside the tissue")
    return adata


def _named_tables(folder: Path) -> dict[str, Path]:
    """The tables of a folder that no instrument wrote, if their names leave no doubt."""
    entries = sorted(folder.glob("[!.~]*"))
    found = {
        role: [file for file in entries if is_table(file) and re.search(word, file.name.lower())]
        for role, word in TABLE_NAMES.items()
    }
    files = [file for files in found.values() for file in files]
    clear = len(files) == len(set(files)) == sum(map(bool, found.values()))
    if not (clear and found["expression"]) or any(map(_layout, entries)):
        return {}
    return {role: files[0] for role, files in found.items() if files}


def _layout(path: Path) -> tuple[str, Layout] | None:
    """The prefix and the layout of a matrix that is named as an instrument names it."""
    for layout in LAYOUTS:
        if found := re.fullmatch(f"(?!\\._)(.*){layout.matrix}", path.name):
            return found[1], layout
    return None


def _matrix_in(folder: Path) -> Path:
    entries = sorted(folder.iterdir())
    known = {entry: found[1] for entry in entries if (found := _layout(entry))}
    for layout in LAYOUTS:
        matrices = [entry for entry in known if known[entry] == layout]
        if len(matrices) > 1:
            raise InputError(
                f"{folder} holds several matrices: {listing(entry.name for entry in matrices)}. "
                "Name the file of each dataset to read."
            )
        if matrices:
            return matrices[0]
    if (folder / "outs").is_dir():
        return _matrix_in(folder / "outs")
    raise InputError(
        f"{folder} is no zarr store, and no 10x, Visium, Xenium, MERSCOPE or CosMx folder; it holds "
        f"{listing((entry.name for entry in entries), 10)}. Name the file of expression, and pass "
        "coordinates= and labels= for tables about its cells."
    )


def _cell_table(matrix: Path) -> Path | None:
    prefix, layout = _layout(matrix) or ("", Layout(""))
    folder = matrix.absolute().parent
    if ".mtx" in matrix.suffixes and _layout(folder):
        return _cell_table(folder)
    places = [f"{prefix}{name}" for name in layout.cells] + [f"spatial/{n}" for n in layout.cells]
    choices = (folder / f"{place}{end}" for place in places for end in ("", ".gz"))
    found = next(filter(Path.is_file, choices), None)
    if found is None and layout.cells not in ((), POSITIONS):
        log.warning(
            f"{prefix}{layout.cells[-1]} is not beside {matrix}, so there are no coordinates."
        )
    return found
