"""What the measurement adds: other cells' counts, a flat background, and trends in space."""

import numpy as np
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.cssn.normalize import Cells, Normalization
from jcoexp.cssn.normalize.contamination import SHARES, Mixture
from jcoexp.cssn.normalize.patches import find_patches

tissue = jx.simulate.artefact_tissue


def edges(adata, **options):
    """The share of the planted edges that a cell has, and its edges among the other genes."""
    jx.tl.cssn(adata, **options)
    found = jx.get.networks(adata).adjacency(slice(0, None, 20)).mean(axis=0)
    wired = adata.var["true_module"].to_numpy()
    return found[wired][:, wired].sum() / 72, found[~wired][:, ~wired].sum() / 2


@pytest.mark.parametrize("artefact", ["spill_over", "doublets", "labels", "background", "trend"])
def test_false_edges_go_and_planted_ones_stay(artefact):
    adata = tissue(artefact=artefact)
    assert edges(adata, adjust="contamination" if artefact == "trend" else "trend")[1] > 30
    kept, false = edges(adata)
    assert kept > 0.9
    assert false <= 3
    truth, found = adata.obs["true_foreign_share"], adata.obs["cssn_foreign_share"]
    assert found.mean() == pytest.approx(truth.mean(), abs=0.015)
    assert not truth.any() or truth.corr(found) > 0.8


def test_a_program_that_shares_genes_with_markers_stays():
    assert edges(tissue(artefact="spill_over", n_shared=3))[0] > 0.8


def test_clean_counts_are_not_harmed_and_survive_a_file(tmp_path):
    adata = tissue()
    assert edges(adata)[0] > 0.98
    assert adata.obs["cssn_foreign_share"].mean() < 0.01
    jx.tl.cssn(adata, nu=100)  # so that a cell's own values count
    jx.write(adata[::7, ::-1].copy(), tmp_path / "a.h5ad")
    ours, saved = jx.get.networks(adata), jx.get.networks(jx.read(tmp_path / "a.h5ad"))
    expected = ours.correlation(saved.cells, saved.genes)
    np.testing.assert_allclose(saved.correlation(), expected, atol=1e-5)
    jx.tl.cssn(adata, adjust="none")
    assert "cssn_foreign_share" not in adata.obs


@pytest.mark.slow
def test_without_types_nothing_is_foreign():
    data = {k: jx.get.cssn_data(tissue(), cell_type_key=None, adjust=k) for k in ("auto", "none")}
    adjusted, plain = (np.corrcoef(np.asarray(each.values).T) for each in data.values())
    np.testing.assert_allclose(adjusted[-9:, -9:], plain[-9:, -9:], atol=0.04)


def test_order_and_memory_change_no_correlation():
    adata, rng = tissue(artefact="spill_over"), np.random.default_rng(1)
    other = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    other.obs["cell_type"] = other.obs["cell_type"].map({"type1": "c", "type2": "a", "type3": "b"})
    ours = jx.get.networks(jx.tl.cssn(adata, copy=True))
    theirs = jx.get.networks(jx.tl.cssn(other, copy=True, memory_gb=1e-4))
    cells = ours.cells[::50]
    np.testing.assert_allclose(
        ours.correlation(cells), theirs.correlation(cells, ours.genes), atol=1e-4
    )


@pytest.mark.slow
def test_a_gene_that_one_slice_lacks_gets_no_edges_in_the_other():
    adata = tissue()
    counts, second = adata.X.toarray(), np.arange(adata.n_obs) % 2 == 1
    counts[second, 40] = 0
    adata.X, adata.obs["slice"] = counts, second.astype(str)
    jx.tl.cssn(adata, sample_key="slice")
    assert jx.get.networks(adata).degree()["gene41"].mean() < 0.5


def test_a_share_has_the_posterior_of_a_negative_binomial_count():
    prior, sums, size = (
        np.linspace(2, 1, 32)[:, None],
        np.array([[0.0], [9.0]]),
        np.array([10.0, 20.0]),
    )
    mixture = Mixture(np.ones((1, 1)), np.array([[2.0]]), np.array([0.1]), np.array([0.25]), prior)
    joint = prior * stats.nbinom.pmf(sums.T, 4, 4 / (4 + (0.1 + 2 * SHARES[:, None]) * size))
    found = mixture.posterior(np.zeros((2, 1)), sums, size)[0][:, 0]
    np.testing.assert_allclose(found, joint / joint.sum(axis=0), atol=1e-6)


def test_patches_are_compact_and_hold_one_group():
    rng = np.random.default_rng(0)
    places, groups = rng.random((3000, 2)), rng.integers(2, size=3000)
    patches = find_patches(places, groups, 24)
    assert 12 <= np.bincount(patches).min() <= np.bincount(patches).max() <= 24
    for patch in range(patches.max() + 1):
        assert np.ptp(groups[patches == patch]) == 0
        assert np.ptp(places[patches == patch], axis=0).max() < 0.25


def test_shares_that_round_to_over_one_leave_no_negative_mean():
    model = Normalization(np.ones((1, 1)), np.zeros((1, 1)), sources=np.zeros((2, 1)))
    first, foreign = np.zeros(1, int), np.array([[0.5, 0.500001]])
    assert model.sensitivity(Cells(first, first, size=np.ones(1), foreign=foreign)) == 0
