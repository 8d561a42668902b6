"""Tools: compute on an AnnData. Each is imported on first use, since some need large libraries."""

from typing import Any

from jcoexp.lazy import imported

_MODULES = {
    "networks": ["cssn"],
    "network_validation": ["cssn_held_out"],
    "edge_variation": ["variable_edges"],
    "edge_differences": ["differential_edges"],
    "connectivity": ["module_connectivity"],
    "modules": ["sclm"],
    "module_validation": ["sclm_held_out", "sampler_diagnostics"],
    "scores": ["score_modules"],
    "preservation": ["module_preservation"],
    "network_baselines": ["cts", "wgcna", "csn"],
    "module_baselines": ["wgcna_modules", "csn_modules"],
    "degrees": ["variable_degree", "hubs"],
    "enrichment": ["enrich"],
    "cell_states": ["module_clusters"],
    "markers": ["cluster_markers"],
    "score_differences": ["compare_scores"],
    "programs": ["compare_modules"],
    "outcomes": ["survival"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jcoexp.tl' has no attribute {name!r}")
    return getattr(imported(f"jcoexp.tl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
