"""Trials as an array of Slurm jobs, through submitit."""

import logging
from pathlib import Path

import numpy as np

from jcoexp.errors import InputError
from jcoexp.options.config import SlurmOptions
from jcoexp.runs.documents import Table
from jcoexp.runs.plan import Trial, plan
from jcoexp.runs.trials import run_trials, unfinished
from jcoexp.runs.user_code import importable

log = logging.getLogger("jcoexp")


def submit(
    trials: list[Trial], document: Table, folders: list[Path], output: Path, options: SlurmOptions
) -> None:
    """Share the trials among jobs, and wait for them all."""
    try:
        import submitit
    except ImportError as error:
        raise InputError(
            "[slurm] needs submitit. Install jcoexp with its 'slurm' extra: "
            'pip install ".[slurm]" in the checkout.'
        ) from error
    try:
        executor = submitit.AutoExecutor(output / "slurm", options.cluster)
    except RuntimeError as error:
        raise InputError(f"{error} Pass --set slurm.cluster=local to run the jobs here.") from error
    wanted = {
        "timeout_min": options.minutes,
        "cpus_per_task": options.cpus,
        "gpus_per_node": options.gpus,
        "mem_gb": options.memory_gb,
        "slurm_partition": options.partition,
        "slurm_additional_parameters": options.sbatch,
    }
    executor.update_parameters(name="jcoexp", **{k: v for k, v in wanted.items() if v})
    shares = np.array_split([trial.name for trial in trials], min(options.jobs, len(trials)))
    with executor.batch():
        jobs = [executor.submit(work, document, folders, output, set(s.tolist())) for s in shares]
    log.info(
        f"Submitted {len(trials)} trials as {len(jobs)} jobs, with logs in {output / 'slurm'}."
    )
    for job in jobs:
        if (cause := job.exception()) is not None:
            log.warning(f"Job {job.job_id} stopped: {cause}")


def work(document: Table, folders: list[Path], output: Path, names: set[str]) -> None:
    """One job's trials. It plans them anew, so that code edited since runs under no old name."""
    with importable(folders):
        run_trials(unfinished(output, [t for t in plan(document) if t.name in names]), output)
