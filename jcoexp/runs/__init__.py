"""Experiments: configs, sweeps and their folders of results."""

from jcoexp.runs.driver import run
from jcoexp.runs.outcome import Outcome
from jcoexp.runs.results import Results

__all__ = ["Outcome", "Results", "run"]
