"""Comparisons that must not mistake depth, or where a module was cut, for biology."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jcoexp as jx


def cohort(seed, strengths, n_cells=1200):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(-0.3, 0.7, 150) * np.ones((n_cells, 1))
    rng = np.random.default_rng(seed)
    activity = np.array(strengths) * rng.normal(size=(n_cells, len(strengths)))
    mean[:, : 15 * len(strengths)] *= np.exp(activity).repeat(15, axis=1)
    return ad.AnnData(rng.poisson(mean * rng.lognormal(0, 0.4, (n_cells, 1))))


@pytest.mark.parametrize("per_cell", [False, True])
def test_scores_do_not_follow_depth(per_cell):
    adata = cohort(1, [0.8] * 3, 8000)
    sample = np.arange(len(adata)) % 8
    adata.X = np.random.default_rng(2).binomial(adata.X, np.where(sample < 4, 1, 0.3)[:, None])
    adata.obs["sample"], adata.obs["arm"] = pd.Categorical(sample), pd.Categorical(sample // 4)
    jx.tl.score_modules(adata, {k: adata.var_names[15 * k : 15 * k + 15] for k in range(3)})
    table = jx.tl.compare_scores(adata, groupby="arm", reference="0", per_cell=per_cell)
    assert table["difference"].abs().max() < 0.04
    assert table["q"].min() > 0.05


@pytest.mark.slow
def test_a_module_is_specific_only_if_its_genes_do_not_vary_together_elsewhere():
    here, there = cohort(1, [0.9, 0.9, 0.9]), cohort(2, [0.9, 0.9, 0])
    for adata in (here, there):
        jx.tl.sclm(adata)
    there.var.loc[there.var_names[15:30], "module"] = np.nan  # not cut, and still coherent
    table = jx.tl.compare_modules(here, others={"there": there}).query("fit == 'this'")
    specific = table.set_index("module")["specific"]
    assert specific[here.var["module"].iloc[[0, 15, 30]]].tolist() == [False, False, True]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_any_name_of_a_gene_set_can_be_saved(suffix, counted_tissue, tmp_path):
    names = ["IL-6/JAK/STAT3", "_index", "a\\b", ".."]
    sets = {name: counted_tissue.var_names[k : k + 4] for k, name in enumerate(names)}
    jx.tl.cssn(counted_tissue, method="paper")
    assert list(jx.tl.module_connectivity(counted_tissue, sets)) == names
    assert list(jx.tl.score_modules(counted_tissue, sets).index) == names
    jx.write(counted_tissue, path := tmp_path / f"a.{suffix}")
    table = jx.tl.compare_scores(jx.read(path), groupby="cell_type")
    assert set(table["module"]) == set(names)


@pytest.mark.parametrize("plot", ["umap", "markers"])
def test_plots_leave_the_anndata_alone(plot, fitted):
    def slots():
        return [list(getattr(fitted, name)) for name in ("obs", "obsm", "var", "uns")]

    before = slots()
    pyplot.close(getattr(jx.pl, plot)(fitted).figure)
    assert slots() == before
