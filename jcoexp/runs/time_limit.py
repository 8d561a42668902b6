"""Slurm's time limit ends the job. It is no failure of the trial under way.

submitit's signal handler raises an ordinary exception, in whichever line happens to be running.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _TimeLimit(BaseException):
    """Carries submitit's exception past every ``except Exception``."""


@contextmanager
def stopping_at_time_limit() -> Iterator[None]:
    """In a job of submitit's, let nothing within the block catch what its handler raises."""
    number = getattr(signal, f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}", None)
    handler = None if number is None else signal.getsignal(number)
    in_main = threading.current_thread() is threading.main_thread()
    if number is None or not (callable(handler) and in_main and "submitit" in sys.modules):
        yield
        return

    def stop(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except Exception as error:
            raise _TimeLimit(error) from None

    signal.signal(number, stop)
    try:
        yield
    except _TimeLimit as limit:
        raise limit.args[0] from None
    finally:
        signal.signal(number, handler)


def is_time_limit(error: Exception) -> bool:
    """Whether submitit raised this to end the job. Its subclass tells of another job's failure."""
    utils = sys.modules.get("submitit.core.utils")
    return utils is not None and type(error) is utils.UncompletedJobError
