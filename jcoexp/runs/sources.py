"""The ``[data]`` table: a file, a public dataset or a simulator."""

import re
from pathlib import Path
from typing import Any

import anndata as ad

from jcoexp import io, simulate
from jcoexp.datasets import DATASETS
from jcoexp.errors import InputError, listing, suggestion
from jcoexp.options import ReadOptions, takes
from jcoexp.runs.calls import Call
from jcoexp.runs.config_files import SOURCES, Table

SIMULATORS = {name: getattr(simulate, name) for name in simulate.__all__}


class FileOptions(ReadOptions):
    """The options of ``jx.read``, and what it reads."""

    file: Path | list[Path]


@takes(FileOptions)
def read_file(**options: Any) -> ad.AnnData:
    return io.read(options.pop("file"), **options)


def data_call(table: Table, seed: int) -> Call:
    """The call that makes one seed's data."""
    kinds = [kind for kind in SOURCES if kind in table]
    if len(kinds) != 1:
        hints = "" if kinds else "".join(suggestion(key, SOURCES) for key in table)
        raise InputError(
            f"data needs one of {listing(SOURCES)}; it has {listing(table, 20)}.{hints}"
        )
    if kinds == ["file"]:
        spec = table | {"name": "file", "file": _of_seed(table["file"], seed)}
        return Call.from_config(spec, {"file": read_file}, "data")
    spec = {"name" if key in kinds else key: value for key, value in table.items()}
    built_in = DATASETS if kinds == ["dataset"] else SIMULATORS
    return Call.from_config(spec, built_in, "data", {"seed": seed})


def _of_seed(file: Any, seed: int) -> Any:
    """Fill in ``{seed}`` or ``{seed:02}``, so that files can be the replicates."""
    if isinstance(file, list):
        return [_of_seed(each, seed) for each in file]
    if not isinstance(file, str | Path):
        return file
    text = re.sub(r"\{seed(?::(0\d))?\}", lambda found: format(seed, found[1] or ""), str(file))
    return getattr(file, "folder", Path.cwd()) / Path(text).expanduser()
