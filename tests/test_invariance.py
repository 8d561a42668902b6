"""What must not change a result: the order of the data, the frame of its coordinates, and saving."""

import numpy as np
import pytest

import jcoexp as jx

METHODS = pytest.mark.parametrize("method", ["paper", "adaptive"])
SEEDS = pytest.mark.parametrize("seed", range(3))


def shuffled(adata, generator, column):
    """Cells, genes and the categories of a column, each in another order."""
    other = adata[generator.permutation(adata.n_obs), generator.permutation(adata.n_vars)].copy()
    labels = other.obs[column].cat
    other.obs[column] = labels.reorder_categories(np.roll(labels.categories, 1))
    return other


@METHODS
@SEEDS
def test_networks(method, seed, tmp_path):
    generator = np.random.default_rng(seed)
    counts = [None, 3, 0.3][seed]
    tissue = jx.simulate.modular_tissue(
        n_cells=300, n_genes=20, n_types=3, mean_count=counts, seed=seed
    )
    other = shuffled(tissue, generator, "cell_type")
    scale, shift = 10 ** generator.uniform(-4, 4), generator.uniform(-1e6, 1e6, 2)
    other.obsm["spatial"] = scale * (other.obsm["spatial"] + shift)
    for adata in (tissue, other):
        jx.tl.cssn(adata, method=method)
    jx.write(other, saved := tmp_path / ("a.zarr" if seed else "a.h5ad"))

    ours, theirs = jx.get.networks(tissue), jx.get.networks(jx.read(saved))
    correlation = ours.correlation()
    assert np.abs(correlation - theirs.correlation(ours.cells, ours.genes)).max() < 1e-5
    assert theirs.threshold == pytest.approx(ours.threshold, abs=1e-5)
    assert np.array_equal(correlation, correlation.mT)
    assert np.abs(correlation).max() <= 1
    assert np.linalg.eigvalsh(correlation).min() > -1e-5


@METHODS
@SEEDS
def test_well_separated_modules(method, seed, tmp_path):
    cohort = jx.simulate.splatter_cohort(
        n_datasets=2, n_cells=[150, 101], n_genes=45, n_modules=3, fold_change=6, seed=seed
    )
    other = shuffled(cohort, np.random.default_rng(seed), "batch")
    for adata in (cohort, other):
        jx.tl.sclm(adata, method=method, n_modules=3 if method == "paper" else None)
    jx.write(other, saved := tmp_path / ("a.zarr" if seed else "a.h5ad"))

    theirs = jx.get.modules(jx.read(saved))
    assert theirs["module"].tolist() == other.var["module"].tolist()
    assert jx.metrics.ari(cohort.var["module"], theirs["module"][cohort.var_names]) == 1
    assert cohort.var["module"].nunique() == 3
