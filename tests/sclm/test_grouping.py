"""The steps between the fit and the modules, against brute force and simulation."""

import numpy as np
import pytest

import jcoexp as jx
from jcoexp.sclm.grouping.partition import best_partition
from jcoexp.sclm.residuals import Residuals, dataset_weights
from jcoexp.sclm.spectrum import spectrum


def test_no_single_move_improves_the_partition():
    generator = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2, -1], [14, 9, 6, 21])
    pairs = np.triu_indices(50, 1)

    def together(labels):
        return (labels[:, None] == labels) & (labels >= 0)

    similarity = np.triu(0.3 * together(truth) + generator.normal(0, 0.08, (50, 50)), 1)
    labels, cut = best_partition(similarity + similarity.T, 4)
    assert jx.metrics.ari(truth, labels) == 1
    assert cut == pytest.approx(0.15, abs=0.02)
    best = np.corrcoef(together(labels)[pairs], similarity[pairs])[0, 1]
    for gene, label in np.ndindex(50, 4):
        moved = np.where(np.arange(50) == gene, label - 1, labels)
        assert np.corrcoef(together(moved)[pairs], similarity[pairs])[0, 1] <= best


@pytest.mark.parametrize("sizes", [[400], [600, 200, 40]])
def test_independent_genes_come_close_to_the_noise_edge_and_stay_below(sizes):
    ratios = []
    for seed in range(8):
        adata = jx.simulate.planted_modules(
            n_datasets=len(sizes),
            n_cells=sizes,
            n_genes=150,
            n_modules=0,
            means=(0.1, 100),
            seed=seed,
        )
        counts = jx.sclm.Counts(adata.X.toarray(), adata.obs["batch"].cat.codes.to_numpy())
        found = spectrum(Residuals.from_counts(counts).values, 1)
        ratios.append(found.eigenvalues[0] / found.noise)
    assert 0.85 < min(ratios) < max(ratios) < 1


def test_a_dataset_weighs_as_the_root_of_its_size():
    sizes = np.array([3000, 150])
    shares = sizes * dataset_weights(sizes)
    assert shares[0] / shares[1] == pytest.approx(np.sqrt(20))
