"""How good a result is: edges against the truth, and modules against the truth or the data."""

from jcoexp.metrics.agreement import module_agreement
from jcoexp.metrics.clusters import ari, calinski_harabasz, davies_bouldin, dunn, gene_points
from jcoexp.metrics.differences import recovered_difference
from jcoexp.metrics.direction import metric
from jcoexp.metrics.edges import Confusion, Curve, confusion, edge_error, roc
from jcoexp.metrics.programs import program_recovery, replicating_programs

__all__ = [
    "Confusion",
    "Curve",
    "ari",
    "calinski_harabasz",
    "confusion",
    "davies_bouldin",
    "dunn",
    "edge_error",
    "gene_points",
    "metric",
    "module_agreement",
    "program_recovery",
    "recovered_difference",
    "replicating_programs",
    "roc",
]
