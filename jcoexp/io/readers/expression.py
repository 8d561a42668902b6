"""A table of expression, with genes in its rows or in its columns."""

import logging
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from jcoexp.errors import InputError, listing
from jcoexp.io.readers import names
from jcoexp.io.readers.annotations import (
    Annotations,
    column_names,
    match_rows,
    name_cell_types,
    read_annotations,
)
from jcoexp.io.readers.grid import Block, Grid
from jcoexp.io.readers.numbers import MISSING, NUMBER
from jcoexp.io.readers.report import leave_out_cells
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")

MOST_LEADING = 30
"""Up to this many columns before the last column of text are annotations, numbers or not."""


def read_expression(path: Path, options: ReadOptions) -> ad.AnnData:
    """Cells × genes in float32, sparse unless most values are not zero.

    Columns of text, coordinates and the like become annotations of the rows.
    """
    matrix, columns, table = _parse(Grid(path, options))
    key = _id_column(table, options)
    rows = table.ids(key) if key else pd.RangeIndex(1, matrix.shape[0] + 1).astype(str)
    if not key and (options.genes_in == "rows" or names.look(columns) < 0):
        raise InputError(f"{path} has no column that names its rows. Add the genes' names.")
    if len(rows) > 1 and names.TOTAL.fullmatch(rows[-1]):
        log.warning(f"Left out the last row of {path.name}, {rows[-1]!r}.")
        matrix, rows = matrix[:-1], rows[:-1]
        table.columns = {name: column[:-1] for name, column in table.columns.items()}
    if (blank := rows == "").any():
        raise InputError(f"Row {blank.argmax() + 1:,} under the header of {path} has no name.")

    axes = [] if options.genes_in == "rows" else names.coordinate_columns(list(table.columns))
    genes_in: str = options.genes_in
    if genes_in == "auto":
        genes_in = "columns" if axes or not key else _orientation(path, key, rows, columns, options)
    if others := [name for name in table.columns if name not in (key, "column 1", *axes)]:
        log.info(f"Read the columns {listing(others, 10)} of {path.name} as annotations.")
    about_rows = pd.DataFrame({name: table.typed(name, options.missing) for name in others}, rows)
    if genes_in == "rows":
        return _transposed(path, matrix, about_rows, columns)

    name_cell_types(about_rows, others)
    adata = _assembled(path, matrix, about_rows, pd.DataFrame(index=columns))
    if axes:
        adata.obsm["spatial"] = table.coordinates(axes)
    if key == "cell_ID" and "fov" in others:
        background = np.asarray(adata.obs_names.str.endswith("_0"))
        adata = leave_out_cells(adata, background, "background rows, of transcripts in no cell")
    return adata


def _parse(grid: Grid) -> tuple[sparse.csr_matrix, pd.Index, Annotations]:
    """The numbers, the names of their columns, and the other columns."""
    described = _annotation_columns(grid)
    measured = np.setdiff1d(grid.used, described)
    columns = pd.Index([grid.header[k] for k in measured])
    _require_names(grid, columns)
    matrices, texts = [], []
    for block in grid.blocks():
        matrices.append(_values(grid, block, measured))
        texts.append([block.column(k) for k in described])
    titles = column_names(grid.header, described, grid.path)
    parts = dict(zip(titles, map(pa.concat_arrays, zip(*texts, strict=True)), strict=True))
    return sparse.vstack(matrices, "csr"), columns, Annotations(grid.path, parts, grid.numbers)


def _transposed(
    path: Path, matrix: sparse.csr_matrix, var: pd.DataFrame, cells: pd.Index
) -> ad.AnnData:
    """Rows such as x, y and cluster stand among the genes, and describe the cells."""
    axes = names.coordinate_columns(var.index)
    about = var.index.isin(axes) | [bool(names.NOT_EXPRESSION.fullmatch(n)) for n in var.index]
    obs = pd.DataFrame(matrix[about].toarray().T, cells, var.index[about], float)
    if about.any():
        log.info(f"Read the rows {listing(obs, 10)} of {path.name} as annotations.")
        matrix, var = matrix[~about], var[~about]
    adata = _assembled(path, matrix.T, obs.drop(columns=axes), var)
    if axes:
        adata.obsm["spatial"] = obs[axes].to_numpy()
    return adata


def _annotation_columns(grid: Grid) -> list[int]:
    """The positions of the columns that hold no expression."""
    if not grid.head:
        raise InputError(f"{grid.path} has a header, but no rows under it.")

    def is_text(k: int) -> bool:
        values = (row[k] for row in grid.head if row[k] not in MISSING)
        first = next(values, None)
        return first is not None and not (
            NUMBER.fullmatch(first) or any(map(NUMBER.fullmatch, values))
        )

    header, first = grid.header, grid.used[0]
    text = [k for k in grid.used if is_text(k)]
    leading = [k for k in text if k < min(MOST_LEADING, len(header) / 2)]
    axes = names.coordinate_columns(header)
    found = {*text, *(k for k in grid.used if k < max(leading, default=0))}
    found |= {
        k
        for k in grid.used
        if header[k] in axes
        or names.ID.fullmatch(header[k])
        or names.NOT_EXPRESSION.fullmatch(header[k])
    }
    if not header[first] or (not found and _are_ids(grid, first)):
        found.add(first)
    return sorted(found)


def _are_ids(grid: Grid, position: int) -> bool:
    """Whether a first column of numbers names the rows. Expression repeats, or has fractions."""
    values = [row[position] for row in grid.head]
    if len(set(values)) < len(values) or not all(map(str.isdigit, values)):
        return False
    if len(values) > 20 and min(map(len, values)) > 5:
        return True
    raise InputError(
        f"The first column of {grid.path}, {grid.header[position]!r}, may hold ids or expression "
        f"({listing(values, 3)}). Name it cell_id or gene_id, or add such a column."
    )


def _require_names(grid: Grid, columns: pd.Index) -> None:
    if columns.empty:
        raise InputError(
            f"{grid.path} has no column of expression; its columns are {listing(grid.header)}. "
            "Pass coordinates= or labels= for a table about cells."
        )
    if (columns == "").any():
        raise InputError(f"A column of numbers in {grid.path} has no name. Name or remove it.")
    if all(map(NUMBER.fullmatch, columns)) and (
        columns.has_duplicates or not all(map(str.isdigit, columns))
    ):
        raise InputError(
            f"{grid.path} has no header: its first row is {listing(grid.header)}. Add a row that "
            "names the columns."
        )


def _values(grid: Grid, block: Block, measured: np.ndarray) -> sparse.csr_matrix:
    """Most fields are zeros, which are found by comparison and never parsed."""
    width, n_rows = len(grid.header), len(block.lines)
    target = np.full(width, -1, np.int32)
    target[measured] = np.arange(len(measured))
    wanted = np.asarray(pc.not_equal(block.fields, "0")).reshape(n_rows, width) & (target >= 0)
    places = np.flatnonzero(wanted)

    def place(k: int) -> str:
        row, column = divmod(places[k], width)
        return f"line {block.lines[row]}, column {grid.header[column]!r}"

    with np.errstate(over="ignore"):
        values = grid.numbers(block.fields.take(places), place).astype(np.float32)
    starts = np.searchsorted(places, np.arange(n_rows + 1) * width)
    matrix = sparse.csr_matrix((values, target[places % width], starts), (n_rows, len(measured)))
    matrix.eliminate_zeros()
    return matrix


def _id_column(table: Annotations, options: ReadOptions) -> str | None:
    """The column that names the rows. A count of the rows does only if no other can."""
    if "fov" in table.columns and "cell_ID" in table.columns:
        return "cell_ID"
    axes = names.coordinate_columns(list(table.columns))
    first = next(iter(table.columns), "")
    candidates = [name for name in table.columns if names.ID.fullmatch(name)]
    if first and first not in axes + candidates and not names.LABEL.fullmatch(first):
        counts = all(str(value).isdigit() for value in table.columns[first][:5])
        candidates.insert(len(candidates) if counts else 0, first)
    elif first and not candidates and first not in axes and table.ids(first).is_unique:
        candidates = [first]
    symbols = [name for name in candidates if "symbol" in name.lower()]
    if options.gene_names == "symbols" and symbols and table.ids(symbols[0]).is_unique:
        return symbols[0]
    return next(iter(candidates), None)


def _orientation(
    path: Path, corner: str, rows: pd.Index, columns: pd.Index, options: ReadOptions
) -> str:
    """By the ids of another table, else by the look of the names, else by the corner's name."""
    lean = 0
    for role in ("coordinates", "labels"):
        if not lean and (other := getattr(options, role)) is not None:
            table = read_annotations(other, role, rows.append(columns), options)
            shares = [_share_known(table, ids.unique()) for ids in (rows, columns)]
            lean = (shares[1] > 0) - (shares[0] > 0)
    lean = lean or names.look(rows) - names.look(columns)
    lean = lean or bool(names.GENE_ID.fullmatch(corner)) - bool(names.CELL_ID.fullmatch(corner))
    if not lean:
        raise InputError(
            f"It is not clear whether the genes of {path} are its rows ({listing(rows, 3)}) or its "
            f"columns ({listing(columns, 3)}). Pass genes_in='rows' or genes_in='columns'."
        )
    genes_in = "rows" if lean > 0 else "columns"
    log.info(f"Read the {genes_in} of {path.name} as genes.")
    return genes_in


def _share_known(table: Annotations, ids: pd.Index) -> float:
    match = match_rows(table, ids)
    return 0.0 if match is None else float((match[1] >= 0).mean())


def _assembled(
    path: Path, matrix: sparse.spmatrix, obs: pd.DataFrame, var: pd.DataFrame
) -> ad.AnnData:
    cells, genes = obs.index, var.index
    if cells.has_duplicates:
        repeated = cells[cells.duplicated()].unique()
        rounded = " A spreadsheet has rounded the ids." if "e+" in repeated[0].lower() else ""
        raise InputError(
            f"{path} has several cells named {listing(repeated)}.{rounded} Give each its own id."
        )
    if dates := [gene for gene in genes if names.DATE.fullmatch(gene)]:
        log.warning(f"A spreadsheet has turned genes of {path.name} into dates: {listing(dates)}.")
    if (bad := ~np.isfinite(matrix.data)).any():
        log.warning(
            f"{path.name} has {bad.sum():,} missing or infinite values, in the genes "
            f"{listing(genes[np.unique(matrix.tocoo().col[bad])])}. No method accepts them."
        )
    dense = matrix.nnz > np.prod(matrix.shape) / 2
    return ad.AnnData(matrix.toarray(order="C") if dense else matrix.tocsr(), obs, var)
