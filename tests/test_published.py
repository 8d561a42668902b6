"""The authors' results, on the reference data."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import jcoexp as jx
from tests import oracles


def networks(shared, name):
    adata = jx.read(shared / "cssn" / f"{name}.h5ad")
    jx.tl.cssn(adata, method="paper", threshold=adata.uns["reference"]["threshold"])
    return adata, jx.get.networks(adata)


@pytest.mark.parametrize("name", ["merfish_hypothalamus", "merfish_u2os", "simulation/replicate01"])
def test_cssn_matches_the_r_code(shared, name):
    adata, nets = networks(shared, name)
    reference = adata.uns["reference"]
    assert np.abs(nets.correlation(reference["cells"]) - reference["correlation"]).max() < 1e-5
    assert (nets.degree().to_numpy() != adata.layers["reference_degree"]).mean() <= 1e-4


def test_the_edge_error_of_replicate_one(shared):
    adata, nets = networks(shared, "simulation/replicate01")
    wrong = nets.adjacency()[:, *np.triu_indices(100, 1)] != oracles.true_edges(
        adata.obsm["true_edges"], 100
    )
    assert wrong.sum(axis=1).mean() == pytest.approx(271.67, abs=0.05)


def test_the_genes_that_the_paper_names(shared):
    adata, nets = networks(shared, "merfish_hypothalamus")
    degree = nets.degree()
    assert (degree.median().idxmax(), degree.median().max(), degree["Grpr"].median()) == (
        "Pak3",
        31,
        0,
    )
    assert set(degree.var().nlargest(2).index) == {"Htr2c", "Slc17a6"}
    printed = {
        "Excitatory": "Sln Baiap2 Tmem108 Oprk1 Slc17a6 Nos1 Htr2c Irs4 Gpr165 Slc18a2 Vgf Pgr Ar Gabrg1 Gabra1",
        "Inhibitory": "Baiap2 Sox6 Irs4 Ar Gda Oprk1 Isl1 Cyr61 Prlr Glra3 Gabra1 Dgkk Tmem108 Sln Ano3",
    }
    for kind, genes in printed.items():
        assert (
            list(degree[adata.obs["cell_type"] == kind].var().nlargest(15).index) == genes.split()
        )
    degree = networks(shared, "merfish_u2os")[1].degree()
    assert set(degree.var().nlargest(2).index) == {"SRP72P2", "MYBL2"}


@pytest.mark.parametrize(("number", "least"), [(1, 0.98), (2, 0.98), (3, 0.8), (4, 0.8)])
@pytest.mark.slow
def test_sclm_recovers_the_cohorts(shared, number, least):
    """D1 and the whole cohort. The reproduction in experiments/ runs every size."""
    adata = jx.read(shared / "sclm" / f"cohort{number}.h5ad")
    truth = adata.var["true_module"]
    options = {"method": "paper", "n_modules": truth.nunique(), "copy": True}
    # With one dataset the seed moves the score by up to 0.1, so six are averaged.
    for part, n_seeds in ((adata[adata.obs["batch"] == "dataset1"], 6), (adata, 1)):
        found = [jx.tl.sclm(part, seed=seed, **options).var["module"] for seed in range(n_seeds)]
        assert np.mean([adjusted_rand_score(truth, each) for each in found]) >= least
