"""A table of expression, with genes in its rows or in its columns."""

import logging
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from string import digits

import anndata as ad
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from jcoexp.errors import InputError, listing
from jcoexp.io.readers import names
from jcoexp.io.readers.annotations import Annotations, read_annotations
from jcoexp.io.readers.grid import Grid, open_grid
from jcoexp.io.readers.join import match_rows, name_cell_types
from jcoexp.io.readers.numbers import MISSING, NUMBER
from jcoexp.io.readers.report import leave_out_cells
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")

MAX_LEADING = 30
"""Up to this many columns before the last column of text are annotations, numbers or not."""


def read_expression(path: Path, options: ReadOptions) -> ad.AnnData:
    """Cells × genes in float32, sparse unless most values are not zero.

    Columns of text, coordinates and the like become annotations of the rows.
    """
    with open_grid(path, options) as grid:
        matrix, columns, table = _parse(grid, options)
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
    asked = [*(options.as_annotations or ()), *(options.as_expression or ())]
    if unknown := [name for name in asked if name not in grid.header and name not in rows]:
        log.warning(f"{path.name} has no column or row named {listing(unknown)}.")

    axes = [] if options.genes_in == "rows" else names.coordinate_columns(table.columns)[0]
    genes_in: str = options.genes_in
    if genes_in == "auto":
        of_cells = axes or (key == "cell_ID" and "fov" in table.columns)
        genes_in = (
            "columns" if of_cells or not key else _orientation(path, key, rows, columns, options)
        )
    others = [name for name in table.columns if name not in (key, "column 1", *axes)]
    _report(path, "columns", [*axes, *others])
    about_rows = pd.DataFrame({name: table.typed(name, options.missing) for name in others}, rows)
    if genes_in == "rows":
        return _transposed(path, matrix, about_rows, columns, options)

    name_cell_types(about_rows, others)
    adata = _assembled(path, matrix, about_rows, pd.DataFrame(index=columns))
    if axes:
        adata.obsm["spatial"] = table.coordinates(axes)
    if key == "cell_ID" and "fov" in others:
        background = np.asarray(adata.obs_names.str.endswith("_0"))
        adata = leave_out_cells(adata, background, "background rows, of transcripts in no cell")
    return adata


def _parse(grid: Grid, options: ReadOptions) -> tuple[sparse.csr_matrix, pd.Index, Annotations]:
    """The numbers, the names of their columns, and the other columns."""
    described = _annotation_columns(grid, options)
    measured = np.setdiff1d(grid.used, described).astype(int)
    columns = pd.Index([grid.header[k] for k in measured])
    if grid.head:
        _require_names(grid, columns)
    matrices, texts = [], []
    for lines, codes, distinct in grid.blocks():
        matrices.append(_values(grid, lines, columns, codes.take(measured, 1), distinct))
        texts.append([distinct.take(codes[:, k]) for k in described])
    table = Annotations.from_blocks(grid, grid.titles(described), texts)
    return sparse.vstack(matrices, "csr"), columns, table


def _transposed(
    path: Path, matrix: sparse.csr_matrix, var: pd.DataFrame, cells: pd.Index, options: ReadOptions
) -> ad.AnnData:
    """Rows such as x, y and cluster stand among the genes, and describe the cells."""
    about = var.index.isin(_named(list(var.index), lambda k: matrix[k].min() < 0, options))
    obs = pd.DataFrame(matrix[about].toarray().T, cells, var.index[about], float)
    axes = names.coordinate_columns(obs)[0]
    _report(path, "rows", list(obs))
    if about.any():
        matrix, var = matrix[~about], var[~about]
    adata = _assembled(path, matrix.T, obs.drop(columns=axes), var)
    if axes:
        adata.obsm["spatial"] = obs[axes].to_numpy()
    return adata


def _report(path: Path, what: str, found: list[str]) -> None:
    if found:
        log.warning(
            f"Read the {what} {listing(found, 100)} of {path.name} as annotations. Pass "
            "as_expression= any that hold expression."
        )


def _named(titles: list[str], is_signed: Callable[[int], bool], options: ReadOptions) -> set[str]:
    """The rows or columns whose names say that they hold no expression."""
    found = {*filter(names.NOT_EXPRESSION.fullmatch, titles), *names.coordinate_columns(titles)[1]}
    series = {title: k for k, title in enumerate(titles) if names.SERIES.fullmatch(title)}
    for first, k in series.items():
        stem = first.rstrip(digits)
        if first == f"{stem}1" and f"{stem}2" in series and is_signed(k):
            found |= {title for title in series if title.rstrip(digits) == stem}
    return found.union(options.as_annotations or ()).difference(options.as_expression or ())


def _annotation_columns(grid: Grid, options: ReadOptions) -> list[int]:
    """The positions of the columns that hold no expression."""

    def is_text(k: int) -> bool:
        values = (row[k] for row in grid.head if row[k] not in MISSING)
        first = next(values, "0")
        return not (NUMBER.fullmatch(first) or any(map(NUMBER.fullmatch, values)))

    header, first = grid.header, grid.used[0]
    text = [k for k in grid.used if is_text(k)]
    last = max((k for k in text if k < min(MAX_LEADING, len(header) / 2)), default=0)
    leading = takewhile(lambda k: not names.GENE.fullmatch(header[k]), range(last))
    named = _named(header, lambda k: any(row[k].startswith("-") for row in grid.head), options)
    ids = {*text, *(k for k in grid.used if names.ID.fullmatch(header[k]))}
    found = {*ids, *leading, *(k for k in grid.used if header[k] in named)}
    found = {k for k in grid.used if k in found and header[k] not in (options.as_expression or ())}
    doubtful = first not in found and not ids and len(grid.head) > (20 if found else 0)
    if not header[first] or (doubtful and _are_ids(grid, first)):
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


def _values(
    grid: Grid, lines: np.ndarray, columns: pd.Index, codes: np.ndarray, texts: pa.Array
) -> sparse.csr_matrix:
    """The numbers that the codes stand for. Other columns' texts are no evidence of the mark."""
    values, wanted = np.zeros(len(texts), np.float32), np.zeros(len(texts), bool)
    wanted[codes] = True

    def place(k: int) -> str:
        row, column = np.argwhere(codes == np.flatnonzero(wanted)[k])[0]
        return f"line {lines[row]}, column {columns[column]!r}"

    with np.errstate(over="ignore"):
        values[wanted] = grid.numbers(texts.filter(wanted), place)
    kept = np.flatnonzero((values != 0)[codes])
    starts = np.searchsorted(kept, np.arange(len(codes) + 1) * len(columns))
    return sparse.csr_matrix((values[codes.take(kept)], kept % len(columns), starts), codes.shape)


def _id_column(table: Annotations, options: ReadOptions) -> str | None:
    """The column that names the rows. A count of the rows does only if no other can."""
    if "fov" in table.columns and "cell_ID" in table.columns:
        return "cell_ID"
    candidates = [name for name in table.columns if names.ID.fullmatch(name)]
    first = next(iter(table.columns), "")
    if first and first not in {*candidates, *names.coordinate_columns(table.columns)[1]}:
        start = table.columns[first][:5].to_pylist()
        if names.LABEL.fullmatch(first):
            candidates = candidates or [first] * table.ids(first).is_unique
        elif not (names.NOT_EXPRESSION.fullmatch(first) and NUMBER.fullmatch(start[0])):
            candidates.insert(len(candidates) if all(map(str.isdigit, start)) else 0, first)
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
            known = [match_rows(table, pd.DataFrame(index=ids.unique())) for ids in (rows, columns)]
            lean = bool(known[1]) - bool(known[0])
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
    _warn_of_measurements(path, matrix, genes)
    dense = matrix.nnz > np.prod(matrix.shape) / 2
    return ad.AnnData(matrix.toarray(order="C") if dense else matrix.tocsr(), obs, var)


def _warn_of_measurements(path: Path, matrix: sparse.spmatrix, genes: pd.Index) -> None:
    """A few fractional or negative genes among counts are probably annotations of unknown names."""
    part = matrix[:100].tocoo()
    odd = np.unique(part.col[(part.data < 0) | (np.floor(part.data) < part.data)])
    if 0 < len(odd) <= len(np.unique(part.col)) / 3:
        log.warning(
            f"Read {listing(genes[odd], 20)} of {path.name} as genes, though only the others hold "
            "counts. Pass as_annotations= any that are no genes."
        )
