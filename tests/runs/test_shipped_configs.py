"""Every config in configs/ runs, on less data."""

from pathlib import Path

import pytest

import jcoexp as jx

CONFIGS = Path(__file__).parents[2] / "configs"
NAMED = ["Pak3", "Grpr", "Htr2c", "Slc17a6", "SRP72P2", "MYBL2"]


def merfish_like(*, n_cells: int = 300, n_types: int = 13):
    """Stands in for the public datasets, which need the network."""
    adata = jx.simulate.modular_tissue(n_cells=n_cells, n_genes=20, n_types=n_types, truth=False)
    adata.var_names = [*NAMED, *adata.var_names[len(NAMED) :]]
    return adata


TISSUE = {"data.n_cells": 300, "data.n_genes": 20}
COHORT = {"data.n_cells": 60, "data.n_genes": 48, "data.n_datasets": 2}
SMALLER = {
    "quick_sweep": TISSUE,
    "cssn_table1": TISSUE,
    "cssn_prediction": TISSUE,
    "cssn_hypothalamus": {"data": {"simulator": merfish_like}},
    "cssn_u2os": {"data": {"simulator": merfish_like}},
    "cssn_ablation": {
        "data": {"simulator": merfish_like, "n_cells": 600, "n_types": 2},
        "sweep": {"method.prior": [{"name": "learned", "damping": 0.0}, {"name": "neighbourhood"}]},
    },
    "sclm_splatter_cohort": COHORT,
    "sclm_abundance_cohort": COHORT,
    "sclm_bic": COHORT | {"method.module_range": [3, 4]},
    "sclm_indices": COHORT | {"data.n_modules": 2, "data.assigned": 1.0, "data.strength": 1.5},
    "sclm_ablation": COHORT
    | {
        "data.n_programs": 2,
        "data.means": [5, 20],
        "metrics": ["program_precision", "usage_correlation", "replicating_programs"],
        "sweep": {"method": [{"name": "pca_programs"}, {"name": "sclm", "n_latent": 2}]},
    },
    "samplers": COHORT | {"sweep": {"method.sampler": ["hmc", "mala"]}},
    "random_search": COHORT | {"sweep.trials": 2},
}


@pytest.mark.parametrize("config", sorted(CONFIGS.rglob("*.toml")), ids=lambda file: file.stem)
@pytest.mark.slow
def test_it_runs(config, tmp_path):
    results = jx.run(config, tmp_path, SMALLER[config.stem] | {"seeds": [1], "progress": False})
    assert results.failed["error"].tolist() == []
    assert results.table[list(results.metrics)].notna().all(axis=None)
    assert (tmp_path / "summary.png").is_file()
