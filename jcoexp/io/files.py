"""Reading and writing AnnData files."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import anndata as ad

from jcoexp.devices import processes
from jcoexp.errors import InputError
from jcoexp.io.atomic import replacing
from jcoexp.io.backed import on_disk, read_backed, write_streamed
from jcoexp.io.combine import combine
from jcoexp.options import ReadOptions, takes

PathLike: TypeAlias = str | os.PathLike[str]


@takes(ReadOptions)
def read(path: PathLike | Sequence[PathLike], **options: Any) -> ad.AnnData:
    """Read an h5ad file or a zarr store.

    Several paths are several datasets. They are joined by `combine`, and told apart by their
    file names in ``obs[batch_key]``. With ``backed``, X and the layers of one file stay on disk.
    """
    settings = ReadOptions.parse(options)
    batch_key, backed = settings.batch_key or "batch", settings.backed
    if not isinstance(path, str | os.PathLike):
        paths = [Path(each) for each in path]
        if len(paths) == 1:
            return read(paths[0], backed=backed)
        datasets = zip(_dataset_names(paths), map(read, paths), strict=True)
        return combine(dict(datasets), batch_key=batch_key)

    source = Path(path).expanduser()
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if not (_is_zarr(source) or source.suffix.lower() == ".h5ad"):
        raise InputError(f"{source} is neither an .h5ad file nor a zarr store.")
    try:
        with _quiet():
            if backed:
                return read_backed(source)
            return ad.read_zarr(source) if source.is_dir() else ad.read_h5ad(source)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} cannot be read as AnnData: {error}") from error


def check_output(path: PathLike) -> Path:
    """Refuse, before any work, a path that `write` would refuse."""
    target = Path(path).expanduser()
    if target.suffix not in {".h5ad", ".zarr"}:
        raise InputError(f"The output {target} must end in .h5ad or .zarr.")
    if target.is_dir() and not (target.suffix == ".zarr" and _is_zarr(target)):
        raise InputError(f"The output {target} is a folder that is no zarr store; name another.")
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"The output {target} cannot be written: {folder} is no writable folder.")
    return target


def write(adata: ad.AnnData, path: PathLike) -> None:
    """Write h5ad or zarr, as the suffix says. On failure an existing file is left as it was."""
    target = check_output(path)
    if not processes.is_writer():
        return
    with (
        replacing(target) as draft,
        _quiet(),
        ad.settings.override(allow_write_nullable_strings=True),
    ):
        if on_disk(adata):
            return write_streamed(adata, draft)
        writer = adata.write_zarr if target.suffix == ".zarr" else adata.write_h5ad
        writer(draft, convert_strings_to_categoricals=False)


def _is_zarr(path: Path) -> bool:
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def _dataset_names(paths: list[Path]) -> list[str]:
    """File names, with their folders where those are all that differs."""
    resolved = [path.expanduser().resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        twice = next(path for path in resolved if resolved.count(path) > 1)
        raise InputError(f"{twice} is given twice. Give each dataset once.")
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    common = os.path.commonpath(resolved)
    return [path.relative_to(common).as_posix() for path in resolved]


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence notices about formats, and about duplicate names, which jcoexp reports itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*(names are not unique|[Zz]arr)", UserWarning)
        yield
