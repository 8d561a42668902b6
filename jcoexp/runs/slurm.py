"""Trials as an array of Slurm jobs, through submitit."""

import logging

import numpy as np

from jcoexp.errors import InputError, require_extra
from jcoexp.options.config import SlurmOptions
from jcoexp.runs.jobs import Run, work
from jcoexp.runs.plan import Trial

log = logging.getLogger("jcoexp")


def submit(trials: list[Trial], run: Run, options: SlurmOptions) -> None:
    """Share the trials among jobs, and wait for them all."""
    submitit = require_extra("submitit", "slurm", "[slurm]")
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
