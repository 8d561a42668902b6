"""From a fit to modules that do not overlap, by a replaceable part."""

from jcoexp.sclm.grouping.by_correlation import correlation
from jcoexp.sclm.grouping.modules import GROUPINGS, Modules, group_genes, grouping_part
from jcoexp.sclm.grouping.records import Assignment, GroupingData

__all__ = [
    "GROUPINGS",
    "Assignment",
    "GroupingData",
    "Modules",
    "correlation",
    "group_genes",
    "grouping_part",
]
