"""The one sweep over blocks of cells × gene pairs, and the queries that are built on it."""

from jcoexp.pairs.dense import Dense
from jcoexp.pairs.queries import adjacency, degree, degree_blocks, edge_counts, scores, set_sums
from jcoexp.pairs.sweep import Reducer, Scorer, Source, Sweep, sweep_block
from jcoexp.pairs.tiles import Tile, Tiling, from_triangle, pair_index, to_triangle

__all__ = [
    "Dense",
    "Reducer",
    "Scorer",
    "Source",
    "Sweep",
    "Tile",
    "Tiling",
    "adjacency",
    "degree",
    "degree_blocks",
    "edge_counts",
    "from_triangle",
    "pair_index",
    "scores",
    "set_sums",
    "sweep_block",
    "to_triangle",
]
