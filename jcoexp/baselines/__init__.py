"""The methods that the papers compare with: CTS, WGCNA and CSN. ``jx.tl`` runs them on AnnData."""

from jcoexp.baselines.batches import mutual_neighbours
from jcoexp.baselines.by_type import own_type, type_overlap
from jcoexp.baselines.csn import Boxes
from jcoexp.baselines.wgcna import adjacency, soft_power, topological_overlap, tree_modules

__all__ = [
    "Boxes",
    "adjacency",
    "mutual_neighbours",
    "own_type",
    "soft_power",
    "topological_overlap",
    "tree_modules",
    "type_overlap",
]
