"""``run.json``: the last config of a folder, and a row for every trial that any call has planned."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jcoexp
from jcoexp import io
from jcoexp.errors import InputError
from jcoexp.io.input_files import contents, is_run_folder
from jcoexp.runs import config_files
from jcoexp.runs.config_files import Table
from jcoexp.runs.identity import HARDWARE, STORAGE
from jcoexp.runs.labels import labelled
from jcoexp.runs.plan import Trial, as_json, short_hash
from jcoexp.runs.trials import record_of

DECISIVE = ("data", "prepare", "method", "precision")
"""The keys by which the trials of different calls are told apart."""


class Row(NamedTuple):
    """A trial, as far as a table needs to know it."""

    name: str
    seed: int
    setting: Table
    """The swept keys, with labels for values."""
    stated: Table
    """The same for every dotted key of `DECISIVE` that its config states, and for those tables."""
    defaults: Table
    """The same for the options that it leaves out."""
    metrics: dict[str, bool]
    data_name: str
    sources: dict[str, str]
    """A hash of each piece of data or code that it used."""
    drawn: Table | None = None
    """Where an adaptive search chose it: the search's hash, its number and the values."""
    stale: bool = False


class Ledger(NamedTuple):
    """What a call knows of its folder."""

    folder: Path
    document: Table
    folders: list[Path]
    earlier: list[Row]

    @classmethod
    def open(cls, folder: Path, document: Table, folders: list[Path]) -> "Ledger":
        return cls(folder, document, folders, read_rows(folder) if is_run_folder(folder) else [])

    def with_rows(self, own: list[Row], whole: bool = True) -> list[Row]:
        """The finished rows of earlier calls in their places, and then the new ones.

        Unless ``own`` is the ``whole`` of this call, a search's unfinished rows stay too.
        """
        by_name: dict[str, list[Row]] = {}
        for row in own:
            by_name.setdefault(row.name, []).append(row)
        current: dict[str, set[str]] = {}
        for row in own:
            for name, digest in row.sources.items():
                current.setdefault(name, set()).add(digest)
        repeated, files, rows = {_what(row) for row in own}, dict[str, str](), []
        replaced = set(by_name)
        for row in self.earlier:
            if row.name in replaced:
                rows += by_name.pop(row.name, [])
            elif (row.drawn and not whole) or record_of(self.folder, row)["status"] == "finished":
                changed = any(
                    digest not in current.get(name, {_file_hash(name, files) or digest})
                    for name, digest in row.sources.items()
                )
                rows.append(row._replace(stale=changed or _what(row) in repeated))
        return rows + [row for row in own if row.name in by_name]

    def save(self, rows: list[Row]) -> None:
        """Paths are relative to the folder, so that a project can move as a whole."""
        here = self.folder.resolve()

        def relative(path: Path) -> str:
            return Path(
                os.path.relpath(path, here) if path.anchor == here.anchor else path
            ).as_posix()

        leaves = list(_leaves(self.document))
        record = {
            "kind": "jcoexp_run",
            "format_version": 1,
            "swept": swept_keys(rows),
            "metrics": metrics_of(rows),
            "config": self.document,
            "resumable": all(isinstance(each, str | int | float | Path | None) for each in leaves),
            "folders": [relative(each) for each in self.folders],
            "origins": {
                str(each): relative(_origin(each))
                for each in leaves
                if isinstance(each, str | Path)
            },
            "rows": [row._asdict() for row in rows],
        }
        with io.replacing(self.folder / "run.json") as draft:
            draft.write_text(as_json(record, indent=1), encoding="utf-8")


def rows_of(trials: list[Trial], drawn: dict[str, Table] | None = None) -> list[Row]:
    """``drawn`` is what a search knows of each trial, by its name."""
    rows = []
    for trial, setting in zip(trials, labelled([t.setting for t in trials]), strict=True):
        stated, defaults = labelled([_dotted(trial.stated), _dotted(trial.resolved)])
        metrics = {k: call.part.function.higher_is_better for k, call in trial.metrics.items()}  # type: ignore[attr-defined]
        inputs = trial.data_identity.inputs | trial.identity.inputs
        sources = {f"file {path}": short_hash(hashes) for path, hashes in inputs.items()}
        sources |= {"version": jcoexp.__version__, **trial.code}
        defaults = {
            key: value for key, value in defaults.items() if key not in stated and "." in key
        }
        about = setting, stated, defaults, metrics, trial.data_name, sources
        rows.append(Row(trial.name, trial.seed, *about, (drawn or {}).get(trial.name)))
    return rows


def swept_keys(rows: list[Row]) -> list[str]:
    """The keys that any call swept, and then those that calls set differently."""
    rows = [row for row in rows if not row.stale]
    swept = list(dict.fromkeys(key for row in rows for key in row.setting))
    for key in sorted(
        dict.fromkeys(k for row in rows for k in row.stated if "." in k or k == "precision")
    ):
        covered = any(f"{key}.".startswith(f"{each}.") for each in swept)
        if not covered and len({value_of(row, key) for row in rows}) > 1:
            swept.append(key)
    return swept


def value_of(row: Row, key: str) -> Any:
    """What a trial has for a dotted key, whether it was swept or not."""
    return next(
        (each[key] for each in (row.setting, row.stated, row.defaults) if key in each), "default"
    )


def metrics_of(rows: list[Row]) -> dict[str, bool]:
    """Whether higher is better, for each metric."""
    return {label: higher for row in rows if not row.stale for label, higher in row.metrics.items()}


def read_record(folder: Path) -> Table:
    """The contents of ``run.json``."""
    if not is_run_folder(folder):
        raise InputError(f"{folder} is no folder of a run: it has no run.json that jcoexp wrote.")
    try:
        return json.loads((folder / "run.json").read_text("utf-8"))
    except ValueError as error:
        raise InputError(
            f"{folder / 'run.json'} is damaged. Restore it, or name another folder."
        ) from error


def read_rows(folder: Path) -> list[Row]:
    return [Row(**row) for row in read_record(folder).get("rows", [])]


def stored_config(folder: Path) -> tuple[Table, list[Path]]:
    """The config of a folder's last call, as `config_files.load` gives one."""
    record, here = read_record(folder), folder.resolve()
    if not record.get("resumable"):
        raise InputError(
            f"The run in {folder} was given Python objects, or is of jcoexp 0.1, so its folder does "
            "not hold all of its config. Run that config again, with this folder as the output."
        )
    origins = {text: (here / path).resolve() for text, path in record["origins"].items()}
    folders = [(here / each).resolve() for each in record["folders"]]
    document = config_files.stated(record["config"], lambda text: origins[text])
    return document, [each for each in folders if each.is_dir()]


def _what(row: Row) -> str:
    """The same for two trials that fill one cell of a summary."""
    return as_json(
        [
            row.seed,
            row.defaults | {k: v for k, v in row.stated.items() if "." in k or k == "precision"},
        ]
    )


def _file_hash(source: str, known: dict[str, str]) -> str | None:
    """That of an input as it is now, if the source is one and is still there."""
    path = Path(source.removeprefix("file "))
    if source not in known and source.startswith("file ") and path.exists():
        known[source] = short_hash(contents(path))
    return known.get(source)


def _dotted(config: Table) -> Table:
    """The `DECISIVE` tables, whole and by their keys. A part given by name is a table of that name."""
    flat = {key: config_files.plain(config[key]) for key in DECISIVE if key in config}
    flat["method"] = (
        flat["method"] if isinstance(flat["method"], dict) else {"name": flat["method"]}
    )
    tables = {key: value for key, value in flat.items() if isinstance(value, dict)}
    inner = {f"{key}.{name}": each for key, table in tables.items() for name, each in table.items()}
    return flat | {
        k: v for k, v in inner.items() if k.partition(".")[2] not in (*HARDWARE, *STORAGE, "seed")
    }


def _origin(text: str | Path) -> Path:
    return getattr(text, "folder", Path.cwd())


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value
