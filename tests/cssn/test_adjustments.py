"""What the measurement adds: other cells' counts, a flat background, and trends in space."""

import anndata as ad
import numpy as np
import pytest
from scipy.spatial import cKDTree

import jcoexp as jx
from jcoexp.cssn.normalize.patches import find_patches

N_CELLS, N_GENES, WIRED = 2000, 60, slice(54, 60)


def tissue(fault):
    """Three types with ten markers each, six wired genes, and each cell's true foreign share."""
    rng = np.random.default_rng(0)
    places, types = rng.random((N_CELLS, 2)), rng.integers(3, size=N_CELLS)
    rates = np.tile(rng.uniform(1, 4, N_GENES), (3, 1))
    rates[:, :30] = np.where(np.arange(30) // 10 == np.c_[:3], 6, 0.5)
    mean, foreign = rng.lognormal(0, 0.4, (N_CELLS, 1)) * rates[types], np.zeros(N_CELLS)
    mean[:, WIRED] *= rng.lognormal(0, 0.5, (N_CELLS, 1))
    if fault in {"neighbours", "doublets"}:
        other = cKDTree(places).query(places, [2])[1][:, 0]
        share = (
            rng.exponential(0.12, N_CELLS) if fault == "neighbours" else rng.random(N_CELLS) < 0.1
        )
        added = share[:, None] * mean[other]
        mean += added
        foreign = added.sum(axis=1) / mean.sum(axis=1) * (types != types[other])
    if fault == "labels":
        foreign = 1.0 * (rng.random(N_CELLS) < 0.04)
        types = (types + foreign.astype(int)) % 3
    if fault == "background":
        mean[:, 30:45] = 1.5
    if fault == "trend":
        mean[:, 30:45] *= np.exp(0.6 * np.sin(4 * places[:, :1]))
    adata = ad.AnnData(rng.poisson(mean).astype("f"), obsm={"spatial": places})
    adata.obs["cell_type"], adata.obs["true_share"] = types.astype(str), foreign
    return adata


def edges(adata, **options):
    """The planted and the other edges of a cell."""
    jx.tl.cssn(adata, **options)
    found = jx.get.networks(adata).adjacency(slice(0, None, 20)).mean(axis=0)
    return found[WIRED, WIRED].sum() / 2, (found.sum() - found[WIRED, WIRED].sum()) / 2


@pytest.mark.parametrize("fault", ["neighbours", "doublets", "labels", "background", "trend"])
def test_false_edges_go_and_planted_ones_stay(fault):
    adata = tissue(fault)
    assert edges(adata, adjust="contamination" if fault == "trend" else "trend")[1] > 30
    planted, false = edges(adata)
    assert planted == 15
    assert false <= 3
    if adata.obs["true_share"].any():
        assert adata.obs["true_share"].corr(adata.obs["cssn_foreign_share"]) > 0.7


def test_clean_counts_have_no_foreign_share_and_survive_a_file(tmp_path):
    adata = tissue("none")
    assert edges(adata, nu=100)[0] > 14
    assert adata.obs["cssn_foreign_share"].mean() < 0.02
    jx.write(adata[::7, ::-1].copy(), tmp_path / "a.h5ad")
    ours, saved = jx.get.networks(adata), jx.get.networks(jx.read(tmp_path / "a.h5ad"))
    np.testing.assert_allclose(
        saved.correlation(), ours.correlation(saved.cells, saved.genes), atol=1e-5
    )
    jx.tl.cssn(adata, adjust="none")
    assert "cssn_foreign_share" not in adata.obs


def test_the_order_of_cells_genes_and_types_changes_no_share():
    adata, rng = tissue("neighbours"), np.random.default_rng(1)
    other = adata[rng.permutation(N_CELLS), rng.permutation(N_GENES)].copy()
    other.obs["cell_type"] = other.obs["cell_type"].map({"0": "c", "1": "a", "2": "b"})
    ours, theirs = (jx.get.networks(jx.tl.cssn(each, copy=True)) for each in (adata, other))
    cells = ours.cells[::50]
    np.testing.assert_allclose(
        ours.correlation(cells), theirs.correlation(cells, ours.genes), atol=1e-4
    )


def test_patches_are_compact_and_hold_one_group():
    rng = np.random.default_rng(0)
    places, groups = rng.random((3000, 2)), rng.integers(2, size=3000)
    patches = find_patches(places, groups, 24)
    assert 12 <= np.bincount(patches).min() <= np.bincount(patches).max() <= 24
    for patch in range(patches.max() + 1):
        assert np.ptp(groups[patches == patch]) == 0
        assert np.ptp(places[patches == patch], axis=0).max() < 0.25
