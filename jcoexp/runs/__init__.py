"""Experiments: configs, sweeps and their folders of results."""

from jcoexp.runs.comparison import compare
from jcoexp.runs.driver import run
from jcoexp.runs.outcome import Outcome
from jcoexp.runs.results import Results
from jcoexp.runs.typesetting import write_comparison

__all__ = ["Outcome", "Results", "compare", "run", "write_comparison"]
