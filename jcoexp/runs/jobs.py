"""Trials side by side on one machine. This process is the first job, and starts the others.

Every job goes through the same trials, and runs those that no other has claimed. So a short sweep
does not wait for the others to start, and the trials of a job that dies are run by the first.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from jcoexp.devices.backend import as_job
from jcoexp.errors import InputError
from jcoexp.runs.config_files import Table
from jcoexp.runs.locks import Claim, alone, claimed, running
from jcoexp.runs.plan import Trial, plan
from jcoexp.runs.trials import run_trials, unfinished
from jcoexp.runs.user_code import importable


@dataclass(frozen=True)
class Run:
    """What every job of a run is told."""

    document: Table
    folders: list[Path]
    """Those of the configs, from which modules are imported."""
    output: Path
    nonce: str
    config_hash: str
    chosen: list[Table] | None = None
    """The settings that a search asks for, in place of the sweep's."""


def work(run: Run, names: set[str], claim: Claim = alone) -> None:
    """One job's trials. It plans them anew, so that code edited since runs under no old name."""
    with importable(run.folders), running(run.output, run.config_hash):
        trials = [t for t in plan(run.document, run.nonce, run.chosen) if t.name in names]
        run_trials(unfinished(run.output, trials), run.output, claim)
    if stale := names - {trial.name for trial in trials}:
        raise InputError(
            f"The data or the code of {len(stale)} trials changed after they were submitted. Run "
            "the config again."
        )


@contextmanager
def side_by_side(n_jobs: int) -> Iterator[Callable[[list[Trial], Run], None]]:
    """Yield a function that runs trials in ``n_jobs`` processes, which last until the block ends."""
    with ExitStack() as stack:
        others: list[Any] = []

        def share(trials: list[Trial], run: Run) -> None:
            claims = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
            try:
                order = pickle.dumps((run, {trial.name for trial in trials}, claims))
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise InputError(
                    f"Other jobs cannot be given this config: {error}. Name each function by its "
                    "import path, or pass jobs=1."
                ) from error
            while len(others) < min(n_jobs, len(trials)) - 1:
                code = f"from jcoexp.runs.jobs import serve; serve({len(others) + 1})"
                others.append(subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE))
                stack.callback(_stop, others[-1])
            for job in others:
                with suppress(OSError):  # it has died
                    job.stdin.write(order)
                    job.stdin.flush()
            for wait in (False, True):
                run_trials(trials, run.output, partial(claimed, claims, wait=wait))

        stack.enter_context(as_job(0))
        yield share


def serve(number: int) -> None:
    """Be one of the other jobs. It ends with its input, and so with the first job."""
    orders: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                orders.put(pickle.load(sys.stdin.buffer))
        except EOFError:
            os._exit(0)
        except Exception as error:  # such as a function of the caller's own script
            print(f"Job {number + 1} cannot take part: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jcoexp").setLevel(logging.INFO)
    with as_job(number):
        while True:
            run, names, claims = orders.get()
            work(run, names, partial(claimed, claims, wait=False))


def _stop(job: Any) -> None:
    job.kill()
    job.wait()
    with suppress(OSError):
        job.stdin.close()
