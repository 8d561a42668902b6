"""``jx.run``."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jcoexp import io
from jcoexp.devices import Backend, processes
from jcoexp.errors import InputError
from jcoexp.options.config import SlurmOptions
from jcoexp.runs import documents, slurm
from jcoexp.runs.plan import Trial, as_json, plan
from jcoexp.runs.results import Results, axes_of
from jcoexp.runs.trials import run_trials, unfinished
from jcoexp.runs.user_code import importable

log = logging.getLogger("jcoexp")

OWN_FILES = ("results.csv", "summary.csv", "summary.png", "trials")


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
) -> Results:
    """Run every trial of a config that is not yet finished in ``output``, and summarise them all.

    Parameters
    ----------
    config
        A TOML file, or the same tables as a dict. It is validated whole before any work.
    output
        The folder of results; by default ``results/`` and the config's name.
    overrides
        Dotted keys and their values, or ``key=value`` texts as ``--set`` takes.

    Returns
    -------
    A trial that fails does not raise: see `Results.failed`.
    """
    if isinstance(config, Mapping):
        document, folders = documents.parse(dict(config), Path.cwd())
    else:
        document, folders = documents.load(config)
    document = documents.overridden(document, overrides)
    name = "run" if isinstance(config, Mapping) else Path(config).stem
    folder = Path(Path("results", name) if output is None else output).expanduser()

    with importable(folders):
        trials = plan(document)
        cluster = trials[0].config.slurm
        jobs = None if cluster is None else SlurmOptions.parse(documents.plain(cluster), "slurm.")
        pending = unfinished(folder, trials)
        for trial in pending if jobs is None else ():
            Backend.of(trial.config)  # an absent device is refused before any work
        _claim(folder, document, trials)
        if done := len({trial.name for trial in trials}) - len(pending):
            log.info(f"{done} trials are already finished in {folder}.")
        if jobs is not None and pending:
            slurm.submit(pending, document, folders, folder.resolve(), jobs)
        else:
            run_trials(pending, folder)
    processes.meet()
    results = Results.collect(trials, folder)
    if processes.is_writer():
        results.save(trials)
    return results


def _claim(folder: Path, document: documents.Table, trials: list[Trial]) -> None:
    """Mark the folder as a run's, unless that would replace files that are someone else's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output {folder} is a file. Name a folder.")
    mark = folder / "run.json"
    ours = mark.is_file() and b'"jcoexp_run"' in mark.read_bytes()
    if not ours and (taken := [f for f in (mark.name, *OWN_FILES) if (folder / f).exists()]):
        raise InputError(
            f"{folder} holds {taken[0]}, which no run of jcoexp wrote. Name another folder."
        )
    processes.meet()
    swept, metrics = axes_of(trials)
    contents = {"kind": "jcoexp_run", "format_version": 1, "swept": swept, "metrics": metrics}
    with io.replacing(mark, discard=not processes.is_writer()) as draft:
        draft.write_text(as_json(contents | {"config": document}, indent=2), encoding="utf-8")
