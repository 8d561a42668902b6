"""The methods to compare with: CTS, WGCNA, CSN, LTMG and CS-CORE. ``jx.tl`` runs them on AnnData."""

from jcoexp.baselines.batches import mutual_neighbours
from jcoexp.baselines.by_type import own_type, type_overlap
from jcoexp.baselines.cscore import cs_core
from jcoexp.baselines.csn import Boxes
from jcoexp.baselines.ltmg import expression_states
from jcoexp.baselines.wgcna import adjacency, soft_power, topological_overlap, tree_modules

__all__ = [
    "Boxes",
    "adjacency",
    "cs_core",
    "expression_states",
    "mutual_neighbours",
    "own_type",
    "soft_power",
    "topological_overlap",
    "tree_modules",
    "type_overlap",
]
