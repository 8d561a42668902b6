"""Each step of the learned prior, against an answer found another way."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse, stats
from sklearn.isotonic import isotonic_regression

import jcoexp as jx
from jcoexp.cssn.normalize.closure import closure_bias
from jcoexp.cssn.priors import archetypes, profiles, shrinkage, spectra
from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.threshold import lowest_threshold
from jcoexp.devices import Backend, Blocks, reduce
from jcoexp.pairs import from_triangle, to_triangle

RNG = np.random.default_rng


def without_diagonal(square):
    return square - np.diag(np.diag(square))


def evidence_of(values, baseline=None):
    baseline = np.zeros((values.shape[1],) * 2) if baseline is None else baseline
    mean = without_diagonal(values.T @ values / len(values)) - baseline
    given = mean, baseline, float(len(values)), values, np.ones(len(values))
    return spectra.Evidence(*map(jnp.asarray, given))


def low_rank(evidence):
    start = spectra.starting_axes(evidence.values, 12)
    return spectra.cross_validated_low_rank(
        evidence, 0 * evidence.mean, jnp.ones(len(start)), start, 5, 20
    )


def with_module(seed, strength, n_cells=400):
    values = RNG(seed).normal(size=(n_cells, 60))
    values[:, :10] = np.sqrt(1 - strength) * values[:, :10] + np.sqrt(strength) * RNG(
        seed + 99
    ).normal(size=(n_cells, 1))
    truth = np.zeros((60, 60))
    truth[:10, :10] = strength
    return values, without_diagonal(truth)


@pytest.mark.parametrize("n_genes", [1, 2, 7, 300, 4099])
def test_triangles_are_the_same_in_jax(n_genes):
    square = np.arange(n_genes**2, dtype=np.int32).reshape(n_genes, n_genes)
    square = np.maximum(square, square.T)
    assert np.array_equal(to_triangle(jnp.asarray(square)), square[np.triu_indices(n_genes)])
    assert np.array_equal(from_triangle(jnp.asarray(to_triangle(square))), square)


@pytest.mark.parametrize("form", ["array", "dense", "sparse", "streamed"])
def test_reduce_sums_by_label_and_keeps_the_order_of_cells(form):
    values, labels = (
        RNG(0).poisson(0.05 if form == "streamed" else 0.3, (1300, 7)).astype("f"),
        RNG(1).integers(3, size=1300),
    )
    source = jnp.asarray(values)
    if form != "array":
        backend = Backend.from_options(
            jx.options.DeviceOptions(memory_gb=1e-5 if form == "streamed" else 1e-3)
        )
        source = Blocks(values if form == "dense" else sparse.csr_array(values), labels, backend)
    weights = RNG(2).random(1300).astype("f")
    step = jax.jit(lambda block, weight, power: (weight @ block**power, block.sum(axis=1)))
    sums, totals = reduce(step, source, weights, np.float32(2), by=labels, n_groups=4)
    np.testing.assert_allclose(sums, (np.eye(4)[labels].T * weights) @ values**2, rtol=1e-5)
    assert np.array_equal(totals, values.sum(axis=1))


def test_the_sample_holds_rare_types_whole(monkeypatch):
    monkeypatch.setattr("jcoexp.cssn.sampling.MAX_CELLS", 300)
    types, draw = np.repeat([0, 1, 2], [5000, 20, 900]), RNG(0).random(5920)
    sample = Sample.stratified(types, np.arange(5920) != 5000, draw, 10)
    assert np.bincount(types[sample.cells]).tolist() in ([141, 19, 140], [140, 19, 141])
    assert np.array_equal(sample.cells[sample.members[0, :9]], np.argsort(draw[:5000])[:9])


def test_isotonic_regression():
    values = RNG(0).normal(size=30) + np.arange(30) / 9
    np.testing.assert_allclose(
        spectra.isotonic(jnp.asarray(values)), isotonic_regression(values), atol=1e-5
    )


def test_leading_eigenpairs():
    evidence = evidence_of(with_module(0, 0.5)[0])
    start = spectra.starting_axes(evidence.values, 12)
    found = spectra.leading_eigenpairs(lambda axes: evidence.mean @ axes, start, 30)[0]
    np.testing.assert_allclose(found[-2:], np.linalg.eigvalsh(evidence.mean)[-2:], rtol=1e-3)


def test_cross_validated_eigenvalues_keep_a_module_and_drop_noise():
    values, truth = with_module(0, 0.4)
    evidence = evidence_of(values)
    assert np.linalg.norm(low_rank(evidence).estimate - truth) < 0.5 * np.linalg.norm(
        evidence.mean - truth
    )
    assert np.abs(low_rank(evidence_of(with_module(0, 0)[0])).estimate).max() < 0.005


def test_a_change_along_the_pooled_axes_is_found_without_bias():
    pooled = low_rank(evidence_of(with_module(0, 0.3, 4000)[0]))
    evidence = evidence_of(with_module(1, 0.6, 4000)[0], np.asarray(pooled.estimate))
    change = np.asarray(spectra.along_axes(evidence, pooled.multiples, pooled.axes)[0])
    assert change[:10, :10].sum() == pytest.approx(float(evidence.mean[:10, :10].sum()), rel=0.07)
    assert np.abs(change[10:, 10:]).max() < 0.02


@pytest.mark.parametrize("exact", [1024, 10])
def test_a_valid_correlation_is_kept_and_another_is_repaired(exact, monkeypatch):
    monkeypatch.setattr(spectra, "MAX_EXACT_GENES", exact)
    values, truth = with_module(0, 0.5)
    start, floor = spectra.starting_axes(jnp.asarray(values), 4), jnp.asarray(0.05)
    np.testing.assert_allclose(
        spectra.valid_correlation(jnp.asarray(truth), floor, start), truth + np.eye(60)
    )
    noise = np.triu(RNG(0).normal(0, 0.1, (60, 60)), 1)
    repaired = spectra.valid_correlation(jnp.asarray(noise + noise.T - truth), floor, start)
    assert np.linalg.eigvalsh(repaired).min() > 0
    np.testing.assert_allclose(np.diag(repaired), 1, atol=1e-6)


def test_adaptive_shrinkage_nears_the_posterior_under_the_true_prior():
    truth = RNG(0).normal(0, 4, (200, 200)) * (RNG(1).random((200, 200)) < 0.1)
    z = truth + RNG(2).normal(size=truth.shape)
    slab, spike = 0.1 * stats.norm.pdf(z, 0, np.sqrt(17)), 0.9 * stats.norm.pdf(z)
    found = jax.device_get(shrinkage.adaptive_shrinkage(jnp.asarray(z), jnp.ones(z.shape)))
    assert np.abs(found.mean - slab / (slab + spike) * z * 16 / 17).mean() < 0.03
    assert found.variance.mean() == pytest.approx(((found.mean - truth) ** 2).mean(), rel=0.15)


def test_the_support_uses_shared_neighbours():
    noise, inside = np.triu(RNG(0).normal(size=(60, 60)), 1), with_module(0, 1)[1]
    z, counted = jnp.asarray(3 * inside + noise + noise.T), jnp.asarray(1 - np.eye(60))
    z = z.at[0, 1].set(0.5).at[1, 0].set(0.5).at[20, 30].set(0.5).at[30, 20].set(0.5)
    found = shrinkage.support(z, z, counted, 3)
    assert found[0, 1] > 5 * found[20, 30]


def test_relevance_regression_keeps_only_the_kind_that_matters():
    design, kinds = RNG(0).normal(size=(2000, 12)), np.kron(np.eye(3), np.ones((4, 4)))
    target = design[:, :4] @ [0.3, -0.2, 0.1, 0.2] + RNG(1).normal(size=2000)
    slopes = profiles.relevance_regression(
        *map(jnp.asarray, (design.T @ design, design.T @ target, kinds))
    )[0]
    plain = np.linalg.lstsq(design, target)[0]
    np.testing.assert_allclose(slopes[:4], plain[:4], atol=0.01)
    assert np.linalg.norm(slopes[4:]) < 0.6 * np.linalg.norm(plain[4:])


@pytest.mark.parametrize("effect", [0.0, 0.2])
def test_a_profile_is_kept_only_if_held_out_cells_confirm_it(effect):
    design, products = RNG(0).normal(size=(2000, 12)), RNG(1).normal(size=(2000, 50))
    products[:, :5] += effect * (design[:, :1] - design[:, 1:2])
    given = (
        design - design.mean(axis=0),
        np.kron(np.eye(3), np.ones((4, 4))) > 0,
        products - products.mean(axis=0),
        2000.0,
    )
    found = np.asarray(
        profiles.find_profiles(*map(jnp.asarray, given), 3, 5, jnp.asarray(3.5)).directions
    )
    assert not found[:, 1:].any()
    assert abs(found[0, 0] - found[1, 0]) == pytest.approx(np.sqrt(2) * (effect > 0), abs=0.05)


def test_archetypes_rebuild_the_cells_of_their_own_type():
    types = np.arange(600) % 2
    points = jnp.asarray(RNG(0).uniform(-1, 1, (600, 2)) * types[:, None])
    chosen = archetypes.choose_archetypes(points, jnp.asarray(types), jnp.full(600, 1 / 600), 2, 8)
    weights = chosen.weights(points, jnp.asarray(types))
    assert np.array_equal(weights[::2, 0], np.ones(300))
    assert ((weights @ chosen.values - points) ** 2).sum() < 0.01 * (points**2).sum()


def test_the_closure_bias_of_a_sparse_covariance():
    truth, direction = with_module(0, 0.5)[1] + np.eye(60), np.ones(60) / np.sqrt(60)
    projection = np.eye(60) - np.outer(direction, direction)
    seen = projection @ truth @ projection
    change = np.outer(direction, closure_bias(*map(jnp.asarray, (seen, direction, 0.001))))
    np.testing.assert_allclose(seen + change + change.T, truth, atol=1e-3)


def test_the_threshold_is_where_the_zeros_make_up_the_rate():
    pairs, true = RNG(0).normal(0, 0.05, 300 * 301 // 2), 500
    pairs[RNG(1).choice(len(pairs), true, replace=False)] = 0.6
    square = without_diagonal(from_triangle(pairs)) + np.eye(300)
    given = np.ones((1, 1)), to_triangle(square)[None], np.full((1, len(pairs)), 0.05**2)
    found = lowest_threshold(*given, None, np.zeros(1), np.ones(1), 0.1, 0.0)
    expected = optimize.brentq(lambda t: len(pairs) * 2 * stats.norm.sf(t / 0.05) - true / 9, 0, 1)
    assert found == pytest.approx(expected, abs=0.01)


def test_the_recovered_difference_is_one_for_the_truth_and_zero_for_one_network():
    (first, strong), (second, none) = with_module(0, 0.6, 3000), with_module(1, 0, 3000)
    score = jx.metrics.recovered_difference
    assert score(np.array([strong, none]), [first, second]) == pytest.approx(1, abs=0.02)
    assert score(np.array([strong, strong]), [first, second]) == pytest.approx(0, abs=1e-9)
