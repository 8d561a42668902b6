"""The default grouping on simulated counts. Principal axes stand in for the fit."""

import numpy as np
import pytest

import jcoexp as jx
from jcoexp.options import AdaptiveOptions
from jcoexp.sclm.grouping import GroupingData, correlation, grouping_part
from jcoexp.sclm.grouping.description import membership, support
from jcoexp.sclm.grouping.modules import assignment
from jcoexp.sclm.grouping.significance import SphericityTest
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.spectrum import spectrum

SEEDS = range(3)


def data_of(values):
    counts = jx.sclm.Counts(values.astype(np.float32))
    residuals = Residuals.from_counts(counts, counts.totals())
    axes = spectrum(residuals.values, 10)
    axes = axes.axes[:, : max(axes.n_signal, 1)]
    beta = residuals.values @ axes * np.sqrt(len(values))
    z = axes / np.maximum(residuals.slope, 0.1)[:, None]
    return GroupingData(counts, residuals, np.log(residuals.depth), beta, z)


def flat_means(generator, n_cells, n_genes, low, high):
    """Of genes that follow nothing but depth."""
    depth = np.exp(generator.normal(0, 0.55, n_cells))
    return np.outer(depth, generator.permutation(np.geomspace(low, high, n_genes)))


def sampled(generator, means, dispersion=8):
    return generator.negative_binomial(dispersion, dispersion / (dispersion + means))


def grouped(data, grouping="correlation"):
    return assignment(grouping_part(AdaptiveOptions(grouping=grouping)), data)


def assert_one_module_of_the_first(labels, n_genes):
    assert labels.max() == 0
    assert (labels[:n_genes] == 0).mean() >= 0.8
    assert (labels[n_genes:] == 0).mean() < 0.03


@pytest.mark.parametrize("seed", SEEDS)
def test_dropout_makes_no_module(seed):
    generator = np.random.default_rng(seed)
    means = flat_means(generator, 2500, 200, 0.3, 30)
    detected = generator.random(means.shape) < -np.expm1(-0.5 * means)
    data = data_of(sampled(generator, means) * detected)
    axes = spectrum(data.residuals.values, 1)
    assert axes.n_signal == 1
    assert (correlation(data).labels == -1).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_state_of_one_cell_in_three_hundred_is_a_module(seed):
    generator = np.random.default_rng(seed)
    means = flat_means(generator, 6000, 150, 0.3, 6)
    means[:20, :25] *= 15
    assert_one_module_of_the_first(correlation(data_of(sampled(generator, means))).labels, 25)


def test_genes_seen_in_a_few_cells_make_no_module():
    generator = np.random.default_rng(0)
    data = data_of(sampled(generator, flat_means(generator, 4000, 600, 5e-4, 0.1), 0.3))
    assert (correlation(data).labels == -1).all()


def test_a_few_outlying_cells_make_no_module():
    generator = np.random.default_rng(0)
    means = flat_means(generator, 400, 150, 0.3, 6)
    means[:3, :25] *= 30
    data = data_of(sampled(generator, means))
    assert (correlation(data).labels == -1).all()
    assert_one_module_of_the_first(correlation(data, n_outliers=0).labels, 25)


@pytest.mark.parametrize("seed", range(25))  # in a few, depth follows the module by chance
def test_two_dozen_bulk_samples_show_a_module_only_if_there_is_one(seed):
    generator = np.random.default_rng(seed)
    means = flat_means(generator, 24, 250, 20, 500)
    assert (correlation(data_of(sampled(generator, means))).labels == -1).all()
    means[:, :25] *= np.exp(0.7 * generator.standard_normal((24, 1)))
    assert_one_module_of_the_first(correlation(data_of(sampled(generator, means))).labels, 25)


def test_the_evidence_is_the_normal_likelihood_ratio_less_the_search():
    generator = np.random.default_rng(0)
    means = flat_means(generator, 200, 10, 2, 20)
    means[:, :2] *= generator.lognormal(0, 1, (200, 1))
    residuals, nothing = data_of(sampled(generator, means)).residuals, np.zeros((200, 0))
    labels = np.repeat([0, -1], [2, 8])
    determinant = np.linalg.det(np.corrcoef(residuals.values[:, :2].T))
    found = SphericityTest(nothing, 0.01, 0).evidence(residuals, labels, nothing)
    assert found == pytest.approx(-199 / 2 * np.log(determinant) - np.log(45 / 0.01), rel=1e-3)


def overlapping(seed):
    """Three correlated programs that every gene follows a little, and a small one in the first."""
    generator = np.random.default_rng(seed)
    truth = np.repeat([0, 1, 2, 3, -1], [50, 40, 30, 10, 170])
    among = [[1, 0.3, -0.3], [0.3, 1, -0.2], [-0.3, -0.2, 1]]
    activity = generator.multivariate_normal(np.zeros(3), among, 1200)
    loadings = generator.normal(0, 0.12, (3, 300)) + 0.6 * (truth % 3 == np.c_[:3]) * (truth >= 0)
    log_change = activity @ loadings + 0.55 * generator.standard_normal((1200, 1)) * (truth == 3)
    means = flat_means(generator, 1200, 300, 2, 10) * np.exp(log_change)
    return data_of(sampled(generator, means)), truth


@pytest.mark.parametrize("seed", SEEDS)
def test_overlapping_modules_keep_their_own_genes_and_a_nested_one_is_split_off(seed):
    data, truth = overlapping(seed)
    found = grouped(data)
    assert not found.distinct
    assert found.residuals is data.residuals
    labels = [np.bincount(found.labels[truth == k] + 1).argmax() - 1 for k in range(4)]
    assert len({*labels, -1}) == 5
    for module, label in enumerate(labels):
        assert (found.labels[truth == module] == label).mean() >= 0.9
    # The odds rule, which takes in any gene that follows a module, would assign far more.
    loose = grouped(data, {"name": "correlation", "max_cross_loading": 1})
    assert loose.distinct
    assert (found.labels[truth < 0] < 0).sum() > 2 * (loose.labels[truth < 0] < 0).sum()
    merged = grouped(data, {"name": "correlation", "seed_hold": 100}).labels
    assert np.median(merged[truth == 3]) == np.median(merged[truth == 0])


def test_kme_and_probability_describe_overlapping_modules():
    data, _ = overlapping(0)
    found, values = grouped(data), data.residuals.values
    about = membership(found, np.stack([data.z, data.z], axis=1), data.beta)
    for gene, module in np.ndindex(about.kme.shape):
        rest = values[:, (found.labels == module) & (np.arange(300) != gene)].sum(axis=1)
        expected = np.corrcoef(values[:, gene], rest)[0, 1]
        assert about.kme[gene, module] == pytest.approx(expected, abs=1e-4)
    np.testing.assert_array_equal(about.probability, found.labels >= 0)  # as the draws are equal


@pytest.fixture(scope="module")
def six_genes():
    return data_of(np.random.default_rng(0).poisson(5, (40, 6)))


def test_any_integers_become_modules_numbered_by_size(six_genes):
    found = grouped(six_genes, lambda data: [7, 40, 40, -3, 40, -1])
    assert found.labels.tolist() == [1, 0, 0, -1, 0, -1]
    assert np.isfinite(support(found.residuals, found.labels, 1).coherence).all()
    assert (grouped(six_genes, lambda data: [-1] * 6).labels == -1).all()


@pytest.mark.parametrize("returned", [None, [0, 1], [0.5] * 6, list("abcdef")])
def test_other_results_of_a_grouping_are_explained(six_genes, returned):
    with pytest.raises(jx.InputError, match="an integer for each of the 6 genes"):
        grouped(six_genes, lambda data: returned)


def test_the_constants_are_validated(six_genes):
    with pytest.raises(jx.InputError, match=r"grouping\.min_genes"):
        grouped(six_genes, {"name": "correlation", "min_genes": 1})
