"""``jx.run``."""

import logging
import os
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from jcoexp import io
from jcoexp.devices import Backend, processes
from jcoexp.errors import InputError
from jcoexp.io.input_files import RUN_FILES, is_run_folder
from jcoexp.io.protection import require_replaceable
from jcoexp.options.config import SlurmOptions
from jcoexp.runs import documents, locks, slurm
from jcoexp.runs.plan import Trial, as_json, config_hash, plan
from jcoexp.runs.results import Results, axes_of
from jcoexp.runs.trials import run_trials, unfinished
from jcoexp.runs.user_code import importable

log = logging.getLogger("jcoexp")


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

    nonce = processes.gathered(np.frombuffer(uuid.uuid4().bytes, np.uint8))[:16].tobytes().hex()
    with importable(folders), ExitStack() as held:
        trials = plan(document, nonce)
        cluster = trials[0].config.slurm
        jobs = None if cluster is None else SlurmOptions.parse(documents.plain(cluster), "slurm.")
        pending = unfinished(folder, trials)
        for trial in pending if jobs is None else ():
            Backend.of(trial.config)  # an absent device is refused before any work
        processes.meet()
        processes.on_writer(lambda: _claim(folder, document, trials, held))
        if unhashed := sum(not trial.is_hashed for trial in trials):
            log.warning(
                f"{unhashed} trials will not be reused by a later run: a function or an option "
                "holds something that cannot be hashed, such as an open file, a generator or a lock."
            )
        if done := len({trial.name for trial in trials}) - len(pending):
            log.info(f"{done} trials are already finished in {folder}.")
        if jobs is not None and pending:
            shared = slurm.Run(document, folders, folder.resolve(), nonce, config_hash(trials))
            slurm.submit(pending, shared, jobs)
        else:
            run_trials(pending, folder)
        processes.on_writer(lambda: Results.collect(trials, folder).save(trials))
        return Results.collect(trials, folder)


def _claim(folder: Path, document: documents.Table, trials: list[Trial], held: ExitStack) -> None:
    """Lock the folder and mark it as this run's, unless that would replace someone else's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output {folder} is a file. Name a folder.")
    taken = [name for name in RUN_FILES if (folder / name).exists()]
    if taken and not is_run_folder(folder):
        raise InputError(
            f"{folder} holds {taken[0]}, which no run of jcoexp wrote. Name another folder."
        )
    for name in set(RUN_FILES) - {"trials"}:
        require_replaceable(folder / name)
    held.enter_context(locks.running(folder, config_hash(trials)))
    swept, metrics = axes_of(trials)
    contents = {"kind": "jcoexp_run", "format_version": 1, "swept": swept, "metrics": metrics}
    with io.replacing(folder / "run.json") as draft:
        draft.write_text(as_json(contents | {"config": document}, indent=2), encoding="utf-8")
