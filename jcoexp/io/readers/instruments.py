"""The folders that instruments and pipelines write: which file is which."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anndata as ad

from jcoexp.errors import InputError, listing
from jcoexp.io.controls import is_control
from jcoexp.io.readers.expression import read_expression
from jcoexp.io.readers.grid import is_table
from jcoexp.io.readers.join import annotate
from jcoexp.io.readers.loom import read_loom
from jcoexp.io.readers.outlines import place_by_outlines
from jcoexp.io.readers.r_objects import read_r
from jcoexp.io.readers.report import leave_out_cells, leave_out_features
from jcoexp.io.readers.tenx import mtx_tables, read_h5, read_mtx
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")


class Layout(NamedTuple):
    """The name and the extension of a matrix, and the names that its table of cells may have."""

    name: str
    extension: str
    cells: tuple[str, ...] = ()


class Matrix(NamedTuple):
    """A matrix's layout, and the text before and after its name, which tells its sample."""

    layout: Layout
    sample: tuple[str, str]


H5, CSV, FOLDER = r"\.h5(\.gz)?", r"\.csv(\.gz)?", ""
TENX_NAME = "(cell_feature|(filtered|raw)_feature_bc)_matrix"
POSITIONS = ("tissue_positions", "tissue_positions_list")
LAYOUTS = [
    Layout("cell_feature_matrix", H5, ("cells",)),  # Xenium
    Layout("cell_feature_matrix", FOLDER, ("cells",)),
    Layout("cell_by_gene", CSV, ("cell_metadata",)),  # MERSCOPE
    Layout("exprMat_file", CSV, ("metadata_file",)),  # CosMx
    Layout("filtered_feature_bc_matrix", H5, POSITIONS),  # Cell Ranger and Visium
    Layout("filtered_feature_bc_matrix", FOLDER, POSITIONS),
    Layout(rf"({TENX_NAME}[._-]?)?matrix|{TENX_NAME}", r"\.mtx(\.gz)?", (*POSITIONS, "cells")),
    Layout("filtered_feature_cell_matrix", H5),  # Visium HD's segmented cells
    Layout("filtered_gene_bc_matrices_h5", H5),
    Layout("filtered_gene_bc_matrices", FOLDER),  # Cell Ranger 2, with a folder for each genome
    Layout("raw_feature_bc_matrix", H5, POSITIONS),
    Layout("raw_feature_bc_matrix", FOLDER, POSITIONS),
]
"""In order of preference, where one sample has several."""
OUTLINES = "cell_segmentations.geojson"
WITHIN = ("outs", "segmented_outputs", "binned_outputs", "square_008um")
"""Where to look next, in order of preference. 8 µm is the size of bin that 10x analyses."""
CELL_TABLE = r"\.(csv|parquet)(\.gz)?"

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
    file = _matrix_file(path, options.genome)
    if {*WITHIN[1:]} & {*file.parts[len(path.parts) :]}:
        log.info(f"Reading {file.parent}. Name another folder of Visium HD for other bins.")
    cells = None if options.coordinates else _cell_table(file)
    if is_table(file):
        adata = read_expression(file, options.replace(coordinates=cells) if cells else options)
        if not options.unique_genes and adata.var_names.has_duplicates:
            raise InputError(
                f"{file} has duplicate gene names: "
                f"{listing(adata.var_names[adata.var_names.duplicated()].unique())}. Remove the "
                "copies, or pass unique_genes=True to number them."
            )
    elif file.name.lower().endswith((".h5", ".h5.gz")):
        adata = read_h5(file, options)
    elif ".mtx" in file.suffixes[-2:]:
        adata = read_mtx(file, options)
    elif file.suffix.lower() == ".loom":
        adata = read_loom(file)
    elif file.suffix.lower() in {".rds", ".rda", ".rdata"}:
        adata = read_r(file, options)
    else:
        raise InputError(
            f"{file} is in no format that jcoexp reads: .h5ad, .zarr, .loom, .rds, a 10x .h5 or .mtx, a .csv, "
            ".tsv, .txt or .xlsx table, or an instrument's folder."
        )
    if not options.keep_controls:
        adata = leave_out_features(adata, is_control(adata.var), "control probes")
    if cells:
        adata = annotate(adata, cells, "coordinates", ReadOptions(decimal=options.decimal))
    if (outlines := _outlines(file)) and not options.coordinates:
        adata = place_by_outlines(adata, outlines)
    if cells and "in_tissue" in adata.obs:
        outside = adata.obs["in_tissue"].to_numpy() == 0
        adata = leave_out_cells(adata, outside, "spots outside the tissue")
    return adata


def companions(path: Path) -> list[Path]:
    """The files that `read_output` opens with the matrix at ``path``, wherever they lie."""
    found: list[Path] = []
    with suppress(InputError, OSError):  # reading reports these
        file = _matrix_file(path)
        if ".mtx" in file.suffixes[-2:]:
            found += [each for choices in mtx_tables(file) for each in choices if each.is_file()]
        found += filter(None, [_cell_table(file, warn=False), _outlines(file)])
    return found


def _outlines(matrix: Path) -> Path | None:
    beside = matrix.with_name(OUTLINES)
    return beside if "feature_cell_matrix" in matrix.name and beside.is_file() else None


def _matrix_file(path: Path, genome: str | None = None) -> Path:
    return _matrix_file(_matrix_in(path, genome), genome) if path.is_dir() else path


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


def _sample(path: Path, name: str, extension: str) -> tuple[str, str] | None:
    """What stands before and after ``name``, such as a GEO accession; None for another name."""
    after = "([._-].*?)??" if extension else "([_-][^.]*)?"
    pattern = rf"(?!\._)(?P<before>.*?)({name})(?P<after>{after}){extension}"
    if (found := re.fullmatch(pattern, path.name)) and path.is_dir() != bool(extension):
        return found["before"].strip("._- "), found["after"].strip("._- ")
    return None


def _layout(path: Path) -> Matrix | None:
    """The layout and the sample of a matrix that is named as an instrument names it."""
    found = ((layout, _sample(path, layout.name, layout.extension)) for layout in LAYOUTS)
    return next((Matrix(layout, sample) for layout, sample in found if sample), None)


def _matrices(folder: Path) -> dict[Path, Matrix]:
    """The best matrix of each sample. Copies such as cell_by_gene_normalized.csv are no samples."""
    known = {entry: found for entry in sorted(folder.iterdir()) if (found := _layout(entry))}
    best: dict[tuple[str, str], Path] = {}
    for entry in sorted(known, key=lambda entry: LAYOUTS.index(known[entry].layout)):
        best.setdefault(known[entry].sample, entry)
    return {
        entry: known[entry]
        for (before, after), entry in best.items()
        if not (after and (before, "") in best)
    }


def _matrix_in(folder: Path, genome: str | None) -> Path:
    entries, matrices = sorted(folder.iterdir()), list(_matrices(folder))
    if len(matrices) > 1:
        raise InputError(
            f"{folder} holds several matrices: {listing(entry.name for entry in matrices)}. "
            "Name the file of each dataset to read."
        )
    if matrices:
        return matrices[0]
    for inner in (folder / name for name in WITHIN):
        if inner.is_dir():
            return inner
    if "gene_bc_matrices" in folder.name and (genomes := [e.name for e in entries if e.is_dir()]):
        if genome not in genomes and (genome or len(genomes) > 1):
            raise InputError(
                f"{folder} has the genomes {listing(genomes)}. Pass genome= one of them."
            )
        return folder / (genome or genomes[0])
    raise InputError(
        f"{folder} is no zarr store, and no 10x, Visium, Xenium, MERSCOPE or CosMx folder; it holds "
        f"{listing((entry.name for entry in entries), 10)}. Name the file of expression, and pass "
        "coordinates= and labels= for tables about its cells."
    )


def _cell_table(matrix: Path, warn: bool = True) -> Path | None:
    """The table of cells that is named for the matrix's sample, or that can be no other's."""
    folder = matrix.absolute().parent
    if ".mtx" in matrix.suffixes and _layout(folder):
        return _cell_table(folder, warn)
    if (known := _layout(matrix)) is None:
        return None
    layout, sample = known

    def table(inside: Path, *samples: tuple[str, str]) -> Path | None:
        files = sorted(inside.glob("*"), key=lambda file: (".parquet" not in file.name, file.name))
        named = (f for n in layout.cells for f in files if _sample(f, n, CELL_TABLE) in samples)
        return next(named, None)

    own = [each for each in sorted(folder.iterdir()) if _sample(each, "spatial", FOLDER) == sample]
    places = [table(folder, sample), table(folder / "spatial", sample)]
    places += [table(each, sample, ("", "")) for each in own]
    if found := next(filter(None, places), None):
        return found
    if found := table(folder / "spatial", ("", "")):
        if others := [path.name for path, m in _matrices(folder).items() if m.sample != sample]:
            raise InputError(
                f"{found} may belong to {matrix.name} or to {listing(others)}. Pass coordinates= "
                "this sample's table, or give each sample a folder of its own."
            )
    elif warn and len(layout.cells) == 1:
        log.warning(f"{layout.cells[0]}.csv is not beside {matrix}, so there are no coordinates.")
    return found
