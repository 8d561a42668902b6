"""Tools: compute on an AnnData. Each is imported on first use, since some need large libraries."""

from typing import Any

from jcoexp.lazy import imported

_MODULES = {
    "networks.fit": ["cssn"],
    "networks.validation": ["cssn_held_out", "cssn_recovered_difference"],
    "networks.edge_variation": ["variable_edges"],
    "networks.edge_differences": ["differential_edges"],
    "networks.rewiring": ["rewiring"],
    "networks.edge_correlation": ["depth_free_correlation"],
    "networks.connectivity": ["module_connectivity"],
    "networks.baselines": ["cts", "wgcna", "csn", "cscore"],
    "networks.degrees": ["variable_degree", "hubs"],
    "modules.fit": ["sclm"],
    "modules.validation": ["sclm_held_out", "sampler_diagnostics"],
    "modules.scores": ["score_modules"],
    "modules.usages": ["score_programs"],
    "modules.preservation": ["module_preservation"],
    "modules.baselines": ["wgcna_modules", "csn_modules", "ltmg_modules", "pca_programs"],
    "modules.comparison": ["compare_modules"],
    "downstream.enrichment": ["enrich"],
    "downstream.cell_states": ["module_clusters"],
    "downstream.markers": ["cluster_markers"],
    "downstream.score_differences": ["compare_scores"],
    "downstream.survival": ["survival"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jcoexp.tl' has no attribute {name!r}")
    return getattr(imported(f"jcoexp.tl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
