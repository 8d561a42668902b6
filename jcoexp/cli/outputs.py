"""Keeping a command from replacing what it reads."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jcoexp as jx
from jcoexp.errors import listing

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("jcoexp")

ANNDATA = (".h5ad", ".zarr")


def require_other(output: Path | None, sources: Iterable[Any], others: Iterable[Any] = ()) -> None:
    """Refuse, before any work, an output that is protected or that the command may read.

    Only AnnData may be written over its own source. ``others`` are the values of path options.
    """
    from jcoexp.io.input_files import input_files
    from jcoexp.io.protection import require_replaceable

    if output is None:
        return
    target = output.expanduser()
    if target.suffix in ANNDATA:
        jx.io.check_output(output)
        sources = ()
    require_replaceable(output)
    for path in _paths([*sources, *others]):
        files = input_files(path) if target.exists() else []
        if any(is_same(target, each) for each in (path, *files)):
            relation = "an input" if is_same(target, path) else f"part of the input {path}"
            raise jx.InputError(f"The output {output} is {relation}. Name another file.")


def is_same(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, through links or a file system that ignores case."""
    first, second = first.expanduser(), second.expanduser()
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def keep_labels(obs: "DataFrame", earlier: "DataFrame") -> None:
    """Give back their earlier values to the cells that a table of labels left without any."""
    for name in earlier.columns.intersection(obs.columns):
        lost = obs[name].isna().to_numpy() & earlier[name].notna().to_numpy()
        if not lost.any():
            continue
        values = obs[name].astype(object).mask(lost, earlier[name].astype(object).to_numpy())
        if obs[name].dtype.kind in "iuf" and earlier[name].dtype.kind in "iuf":
            obs[name] = values.infer_objects()
        else:
            obs[name] = values.map(_as_text, na_action="ignore").astype("category")
        log.warning(
            f"{lost.sum():,} cells keep their earlier {name!r}: {listing(obs.index[lost])}."
        )


def _as_text(value: Any) -> str:
    """A column with missing values holds the label 3 as 3.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, str | Path):
        yield Path(value)
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _paths(each)
