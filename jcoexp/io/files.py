"""Reading data of any format, and writing AnnData files."""

import logging
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import anndata as ad
import pandas as pd

from jcoexp.devices import processes
from jcoexp.errors import InputError, listing
from jcoexp.io.atomic import replacing
from jcoexp.io.backed import on_disk, open_store, read_backed, write_streamed
from jcoexp.io.combine import combine
from jcoexp.io.protection import require_replaceable
from jcoexp.options import ReadOptions, takes

log = logging.getLogger("jcoexp")

type PathLike = str | os.PathLike[str]
SUFFIX = r"\.\w+(\.(gz|bz2|xz|zip))?$"


@takes(ReadOptions)
def read(path: PathLike | Sequence[PathLike], **options: Any) -> ad.AnnData:
    """Read expression data, as cells × genes.

    Parameters
    ----------
    path
        An h5ad file; a zarr or SpatialData store; a loom, rds or rda file; a 10x .h5 file or folder; a Visium, Xenium,
        MERSCOPE or CosMx folder; or a CSV, TSV or xlsx table. Several paths are several datasets:
        they are joined by `combine`, and told apart by their names in ``obs[batch_key]``.
    **options
        The fields of `jcoexp.options.ReadOptions`.

    Returns
    -------
    Ids are text, and coordinates are in ``obsm["spatial"]``. Control probes, background and cells
    with no position are logged, and listed in ``uns["features_left_out"]`` and
    ``uns["cells_left_out"]``. An h5ad file or a zarr store is read as it is.
    """
    settings = ReadOptions.parse(options)
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [Path(each).expanduser() for each in given]
    if not paths:
        raise InputError("Name at least one input file.")
    for source in paths:
        if not source.exists():
            raise InputError(f"{source} does not exist.")
    if settings.backed and (len(paths) > 1 or not _is_anndata(paths[0])):
        raise InputError("backed=True needs one h5ad file or zarr store. Convert the data to one.")
    if settings.backed and settings.genome:
        raise InputError("genome= needs the matrix in memory. Leave out backed=True.")
    with _quiet():
        datasets = {
            name: _read_one(source, settings)
            for name, source in zip(_dataset_names(paths), paths, strict=True)
        }
        if len(paths) > 1:
            adata = combine(datasets, batch_key=settings.batch_key or "batch")
        else:
            (adata,) = datasets.values()
        for role in ("coordinates", "labels"):
            if (table := getattr(settings, role)) is not None:
                from jcoexp.io.readers.join import annotate

                adata = annotate(adata, table, role, settings)
    return adata


def _read_one(source: Path, settings: ReadOptions) -> ad.AnnData:
    if _is_anndata(source):
        adata = _read_anndata(source, settings.backed)
    else:
        from jcoexp.io.readers.instruments import read_output

        adata = read_output(source, settings)
    if settings.genome:
        from jcoexp.io.readers.tenx import keep_genome

        adata = keep_genome(adata, settings.genome, source)
    # In 10x's references a few symbols belong to several genes, which their ids tell apart.
    if adata.var_names.has_duplicates and (settings.unique_genes or not _is_anndata(source)):
        repeated = adata.var_names[adata.var_names.duplicated()].unique()
        log.warning(f"Numbered the copies of {len(repeated):,} gene names: {listing(repeated)}.")
        adata.var_names_make_unique()
    return adata


def _read_anndata(source: Path, backed: bool) -> ad.AnnData:
    if _is_zarr(source / "tables"):  # SpatialData
        tables = sorted(filter(_is_zarr, (source / "tables").iterdir()))
        if len(tables) != 1:
            raise InputError(f"{source} has {len(tables)} tables. Read one: {listing(tables)}.")
        source = tables[0]
    try:
        if backed:
            return read_backed(source)
        root = open_store(source)
        return ad.read_h5ad(source) if root is None else ad.read_zarr(root)
    except (OSError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise InputError(f"{source} cannot be read as AnnData: {error}") from error


def _is_anndata(path: Path) -> bool:
    return path.name.lower().endswith((".h5ad", ".zarr.zip")) or _is_zarr(path)


def check_output(path: PathLike) -> Path:
    """Refuse, before any work, a path that `write` would refuse."""
    target = Path(path).expanduser()
    if target.suffix not in {".h5ad", ".zarr"}:
        raise InputError(f"The output {target} must end in .h5ad or .zarr.")
    if target.is_dir() and not (target.suffix == ".zarr" and _is_zarr(target)):
        raise InputError(f"The output {target} is a folder that is no zarr store; name another.")
    if _is_zarr(target / "tables"):
        raise InputError(
            f"The output {target} is a SpatialData store, which a table must not replace."
        )
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"The output {target} cannot be written: {folder} is no writable folder.")
    require_replaceable(target)
    return target


def write(adata: ad.AnnData, path: PathLike) -> None:
    """Write h5ad or zarr, as the suffix says. On failure an existing file is left as it was."""
    processes.on_writer(lambda: _write(adata, check_output(path)))


def _write(adata: ad.AnnData, target: Path) -> None:
    with (
        replacing(target) as draft,
        _quiet(),
        ad.settings.override(allow_write_nullable_strings=_has_missing_text(adata)),
    ):
        writer = adata.write_zarr if target.suffix == ".zarr" else adata.write_h5ad
        try:
            if on_disk(adata):
                return write_streamed(adata, draft)
            writer(draft, convert_strings_to_categoricals=False)
        except RuntimeError as error:  # what h5py raises when the disk is full
            raise OSError(f"{target} could not be written: {error}") from error


def _has_missing_text(adata: ad.AnnData) -> bool:
    """Only then is text written as nullable, which anndataR and anndata before 0.11 cannot read."""

    def has(value: Any) -> bool:
        if isinstance(value, pd.DataFrame):
            return has(value.index) or any(has(column) for _, column in value.items())
        if isinstance(value, Mapping):
            return any(map(has, value.values()))
        return isinstance(getattr(value, "dtype", None), pd.StringDtype) and pd.isna(value).any()

    raw = () if adata.raw is None else (adata.raw.var,)
    return any(map(has, (adata.obs, adata.var, adata.obsm, adata.varm, adata.uns, *raw)))


def _is_zarr(path: Path) -> bool:
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def _dataset_names(paths: list[Path]) -> list[str]:
    """File names, with their folders where those are all that differs."""
    resolved = [path.expanduser().resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        twice = next(path for path in resolved if resolved.count(path) > 1)
        raise InputError(f"{twice} is given twice. Give each dataset once.")
    stems = [
        path.name if path.is_dir() and not _is_zarr(path) else re.sub(SUFFIX, "", path.name)
        for path in map(Path.absolute, paths)
    ]
    if len(set(stems)) == len(paths):
        return stems
    common = os.path.commonpath(resolved)
    return [path.relative_to(common).as_posix() for path in resolved]


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence notices about formats, and about duplicate names, which jcoexp reports itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*(names are not unique|[Zz]arr)", UserWarning)
        warnings.filterwarnings("ignore", category=ad.OldFormatWarning)
        yield
