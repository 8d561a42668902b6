"""Preparing data: filters, and clusters where there are no labels."""

from jcoexp.pp.clusters import cluster
from jcoexp.pp.filters import prepare

__all__ = ["cluster", "prepare"]
