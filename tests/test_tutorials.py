"""The tutorials' own code, on simulated files with the real files' names."""

import re

import numpy as np
import pytest
from matplotlib import pyplot

import jcoexp as jx
from experiments.tutorial_figures import DOCS, follow


@pytest.fixture
def followed(tmp_path):
    """Runs a tutorial, which must save just the figures that it shows."""

    def run(name):
        page = DOCS / f"tutorial-{name}.md"
        variables = follow(page, tmp_path)
        shown = re.findall(r"\]\(figures/(.+?)\)", page.read_text("utf-8"))
        assert sorted(shown) == sorted(figure.name for figure in tmp_path.glob("*.png"))
        return variables

    yield run
    pyplot.close("all")


def planted_sets(adata):
    return {f"planted {k}": adata.var_names[adata.var["true_module"] == k] for k in range(3)}


@pytest.mark.slow
def test_merfish(followed, tmp_path):
    adata = jx.simulate.modular_tissue(
        n_cells=900, n_genes=20, n_types=3, correlation=0.8, mean_count=10, change="type"
    )
    adata.var = adata.var.rename({"gene1": "Pak3", "gene2": "Grpr", "gene3": "Gabra1"})
    types = adata.obs["cell_type"]
    wired = types[adata.obsm["true_activity"][:, 0] > 0].mode()[0]
    names = {wired: "Inhibitory", types[types != wired].iloc[0]: "Excitatory"}
    adata.obs["cell_type"] = types.cat.rename_categories(names)
    jx.write(adata, tmp_path / "merfish_hypothalamus.h5ad")
    sets = {"panel": adata.var_names.str.upper(), "others": [f"OTHER{k}" for k in range(200)]}
    jx.io.write_gmt(sets, tmp_path / "enrichr.GO_Biological_Process_2021.gmt")

    found = followed("merfish")
    members = jx.get.gene_lists(found["left"])[found["module"]]
    assert set(members) == set(adata.var_names[:10])
    assert found["held"]["q"][found["module"]] < 0.05
    assert found["table"]["q"][0] < 0.05
    assert np.corrcoef(found["edge"], adata.obsm["true_activity"][:, 0])[0, 1] > 0.5
    assert found["terms"]["q"].min() == pytest.approx(1)
    assert found["wide"].query("term == 'panel'")["q"].max() < 0.001


def test_modules(followed, tmp_path):
    adata = jx.simulate.planted_modules(
        n_datasets=4, n_cells=75, n_genes=60, n_modules=3, strength=0.8, means=(2, 20)
    )
    sets = planted_sets(adata)
    adata.var = adata.var.rename({sets["planted 0"][0]: "GZMB", sets["planted 1"][0]: "ISG15"})
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories({"batch1": "ctrl"})
    jx.write(adata, tmp_path / "kang_pbmc_all_genes.h5ad")
    jx.io.write_gmt(planted_sets(adata), tmp_path / "h.all.v7.0.symbols.gmt")
    adata.obs["time"] = np.random.default_rng(0).exponential(
        np.exp(adata.obsm["true_activity"][:, 0])
    )
    adata.obs["event"] = 1
    jx.write(adata, tmp_path / "tcga_melanoma.h5ad")

    found = followed("modules")
    enriched = found["terms"].query("q < 0.001").set_index("group")["term"]
    assert enriched[[found["cytotoxic"], found["interferon"]]].tolist() == [
        "planted 0",
        "planted 1",
    ]
    outcome = found["curves"].iloc[0]
    assert outcome["p"] < 0.001
    assert outcome["median_high"] > outcome["median_low"]
