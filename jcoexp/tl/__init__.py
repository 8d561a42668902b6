"""Tools: compute on an AnnData. Each is imported on first use, since some need large libraries."""

import lazy_loader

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
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_MODULES)
