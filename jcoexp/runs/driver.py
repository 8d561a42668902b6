"""``jx.run``."""

import logging
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcoexp.devices import Backend, processes, spans
from jcoexp.errors import InputError
from jcoexp.io.input_files import RUN_FILES, is_run_folder
from jcoexp.io.protection import require_replaceable
from jcoexp.options.config import SlurmOptions
from jcoexp.runs import config_files, locks, slurm
from jcoexp.runs.jobs import Run, side_by_side
from jcoexp.runs.ledger import Ledger, Row, rows_of, stored_config
from jcoexp.runs.plan import Trial, config_hash, plan
from jcoexp.runs.results import Results
from jcoexp.runs.search import AdaptiveSearch
from jcoexp.runs.sweeps import axes_of
from jcoexp.runs.trials import record_of, run_trials, unfinished
from jcoexp.runs.user_code import importable

log = logging.getLogger("jcoexp")

type Execute = Callable[[list[Trial], Run], None]


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    jobs: int = 1,
) -> Results:
    """Run every trial of a config that is not yet finished in ``output``, and summarise the folder.

    Parameters
    ----------
    config
        A TOML file, the same tables as a dict, or the folder of a run to go on with. It is
        validated whole before any work.
    output
        The folder of results; by default ``results/`` and the config's name. The trials that
        earlier calls finished there stay in its table.
    overrides
        Dotted keys and their values, or ``key=value`` texts as ``--set`` takes.
    jobs
        The trials to run side by side, each in a process of its own and on one device.

    Returns
    -------
    A trial that fails does not raise: see `Results.failed`.
    """
    if isinstance(config, Mapping):
        document, folders = config_files.parse(dict(config), Path.cwd())
        usual = Path("results", "run")
    elif (usual := Path(config).expanduser()).is_dir():
        document, folders = stored_config(usual)
    else:
        (document, folders), usual = config_files.load(config), Path("results", usual.stem)
    document = config_files.overridden(document, overrides)
    folder = Path(usual if output is None else output).expanduser()

    nonce = processes.gathered(np.frombuffer(uuid.uuid4().bytes, np.uint8))[:16].tobytes().hex()
    with importable(folders), ExitStack() as held:
        trials = plan(document, nonce)  # for a search, random draws that validate its ranges
        adaptive = axes_of(config_files.sweep_of(document))[0].search == "tpe"
        execute = _executor(trials, unfinished(folder, trials), jobs, adaptive, held)
        shared = Run(document, folders, folder.resolve(), nonce, config_hash(trials))
        processes.meet()
        processes.on_writer(lambda: _claim(folder, shared.config_hash, held))
        ledger = Ledger.open(folder, document, folders)
        processes.meet()
        if adaptive:
            rows = _search(shared, ledger, trials[0], execute, jobs)
        else:
            rows = ledger.with_rows(rows_of(trials))
            processes.on_writer(lambda: ledger.save(rows))
            if done := len({t.name for t in trials}) - len(pending := unfinished(folder, trials)):
                log.info(f"{done} trials are already finished in {folder}.")
            execute(pending, shared)
        processes.meet()  # until the writer has put the last trial in its place
        results = Results.collect(rows, folder)
        processes.on_writer(results.save)
        return results


def _executor(
    trials: list[Trial], pending: list[Trial], jobs: int, adaptive: bool, held: ExitStack
) -> Execute:
    """What runs trials: this process, several, or Slurm. What cannot work is refused first."""
    cluster = trials[0].config.slurm
    if jobs < 1:
        raise InputError(f"jobs={jobs} must be at least 1.")
    if adaptive and not trials[0].metrics:
        raise InputError("sweep.search='tpe' needs a metric to learn from. Name one in metrics.")
    if unhashed := sum(not trial.is_hashed for trial in trials):
        log.warning(
            f"{unhashed} trials will not be reused by a later run: a function or an option "
            "holds something that cannot be hashed, such as an open file, a generator or a lock."
        )
    if cluster is not None:
        if adaptive or jobs > 1:
            raise InputError(
                "[slurm] works with neither sweep.search='tpe' nor several jobs on one machine. "
                "Leave it out, and run the command within one Slurm job."
            )
        options = SlurmOptions.parse(config_files.plain(cluster), "slurm.")
        return lambda some, run: slurm.submit(some, run, options) if some else None
    backends = [
        Backend.from_options(trial.config) for trial in pending
    ]  # which refuses an absent device
    for backend in backends if jobs > 1 else ():
        most = 1 if backend.devices[0].platform == "tpu" else len(backend.devices)
        if jax.process_count() > 1 or (backend.accelerated and jobs > most):
            raise InputError(
                f"jobs={jobs}, but jobs can share neither a GPU, a TPU nor several hosts. Pass "
                f"jobs={1 if jax.process_count() > 1 else most}."
            )
    if jobs > 1:
        return held.enter_context(side_by_side(jobs))
    return lambda some, run: run_trials(some, run.output)


def _search(shared: Run, ledger: Ledger, example: Trial, execute: Execute, jobs: int) -> list[Row]:
    """Ask for as many settings as there are jobs, run them, tell their scores, and so on."""
    metric, higher = next(iter(rows_of([example])[0].metrics.items()))
    search = AdaptiveSearch(shared.document, ledger.earlier, higher)
    trials: dict[str, Trial] = {}
    numbers: dict[str, list[int]] = {}
    scales: dict[str, str | None] = {}

    def rows(whole: bool) -> list[Row]:
        drawn = {name: search.record(each) for name, each in numbers.items()}
        return ledger.with_rows(rows_of(list(trials.values()), drawn), whole)

    for span in spans(search.options.trials or 0, jobs):
        asked = {number: search.ask(number) for number in range(span.start, span.stop)}
        chosen = [setting for each in asked.values() for setting in each]
        batch = replace(shared, nonce=f"{shared.nonce} {span.start}", chosen=chosen)
        planned = plan(batch.document, batch.nonce, chosen)
        own = {
            n: [t for t in planned if t.setting in config_files.plain(each)]
            for n, each in asked.items()
        }
        for number, trial in ((n, trial) for n, each in own.items() for trial in each):
            trials.setdefault(trial.name, trial)
            numbers.setdefault(trial.name, []).append(number)
        if pending := unfinished(ledger.folder, planned):
            processes.on_writer(partial(ledger.save, rows(whole=False)))
            execute(pending, batch)
            processes.meet()
        for number, each in own.items():
            records = [record_of(ledger.folder, trial) for trial in each]
            scores = [r["metrics"][metric] if r["status"] == "finished" else None for r in records]
            search.tell(number, float(np.mean(np.array(scores, float))))
            for trial, record in zip(each, records, strict=True):
                scale = record.get("scales", {}).get(metric)
                if scale and scales.setdefault(trial.data_name, scale) != scale:
                    raise InputError(
                        f"The search cannot rank by {metric}, since its settings score different "
                        "values. Fix the genes and the normalisation, or use another metric."
                    )
    processes.on_writer(partial(ledger.save, rows(whole=True)))
    return rows(whole=True)


def _claim(folder: Path, config: str, held: ExitStack) -> None:
    """Lock the folder for this config, unless a run there would replace someone else's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output {folder} is a file. Name a folder.")
    taken = [name for name in RUN_FILES if (folder / name).exists()]
    if taken and not is_run_folder(folder):
        raise InputError(
            f"{folder} holds {taken[0]}, which no run of jcoexp wrote. Name another folder."
        )
    for name in set(RUN_FILES) - {"trials"}:
        require_replaceable(folder / name)
    held.enter_context(locks.running(folder, config))
