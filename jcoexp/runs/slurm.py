"""Trials as an array of Slurm jobs, through submitit."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jcoexp.errors import InputError
from jcoexp.options.config import SlurmOptions
from jcoexp.runs.documents import Table
from jcoexp.runs.locks import running
from jcoexp.runs.plan import Trial, plan
from jcoexp.runs.trials import run_trials, unfinished
from jcoexp.runs.user_code import importable

log = logging.getLogger("jcoexp")


@dataclass(frozen=True)
class Run:
    """What every job of a run is told."""

    document: Table
    folders: list[Path]
    """Those of the configs, from which modules are imported."""
    output: Path
    nonce: str
    config_hash: str


def submit(trials: list[Trial], run: Run, options: SlurmOptions) -> None:
    """Share the trials among jobs, and wait for them all."""
    try:
        import submitit
    except ImportError as error:
        raise InputError(
            "[slurm] needs submitit. Install jcoexp with its 'slurm' extra: "
            'pip install ".[slurm]" in the checkout.'
        ) from error
    try:
        executor = submitit.AutoExecutor(run.output / "slurm", options.cluster)
    except RuntimeError as error:
        raise InputError(f"{error} Pass --set slurm.cluster=local to run the jobs here.") from error
    wanted = {
        "timeout_min": options.minutes,
        "cpus_per_task": options.cpus,
        "gpus_per_node": options.gpus,
        "mem_gb": options.memory_gb,
        "slurm_setup": ["unset JAX_COMPILATION_CACHE_DIR"],  # its programs suit this processor
        "slurm_partition": options.partition,
        "slurm_additional_parameters": options.sbatch,
    }
    executor.update_parameters(name="jcoexp", **{k: v for k, v in wanted.items() if v})
    shares = np.array_split([trial.name for trial in trials], min(options.jobs, len(trials)))
    with executor.batch():
        jobs = [executor.submit(work, run, set(s.tolist())) for s in shares]
    log.info(
        f"Submitted {len(trials)} trials as {len(jobs)} jobs, with logs in {run.output / 'slurm'}."
    )
    for job in jobs:
        if (cause := job.exception()) is not None:
            log.warning(f"Job {job.job_id} stopped: {cause}")


def work(run: Run, names: set[str]) -> None:
    """One job's trials. It plans them anew, so that code edited since runs under no old name."""
    with importable(run.folders), running(run.output, run.config_hash):
        trials = [trial for trial in plan(run.document, run.nonce) if trial.name in names]
        run_trials(unfinished(run.output, trials), run.output)
    if stale := names - {trial.name for trial in trials}:
        raise InputError(
            f"The data or the code of {len(stale)} trials changed after they were submitted. Run "
            "the config again."
        )
