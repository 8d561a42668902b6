import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import jcoexp as jx
from jcoexp.devices import Backend
from jcoexp.options import DeviceOptions, FitOptions

PAPER = FitOptions(method="paper")


@pytest.fixture(scope="module")
def truth():
    """Counts drawn from the model itself, in two datasets of unequal size and dispersion."""
    rng = np.random.default_rng(0)
    module = np.arange(60) % 3
    z = np.array([[1.2, 0.7], [0, -1.4], [-1.2, 0.7]])[module] + rng.normal(0, 0.1, (60, 2))
    batch = np.repeat([0, 1], [250, 150])
    mean = np.exp(rng.normal(2, 0.4, (400, 1)) + rng.normal(0, 0.5, (400, 2)) @ z.T)
    theta = np.array([2.0, 12.0])[batch, None]
    return rng.negative_binomial(theta, theta / (theta + mean)), batch, module, mean


@pytest.fixture(scope="module")
def fitted(truth):
    return jx.sclm.fit(jx.sclm.Counts(*truth[:2]), 3, PAPER)


def test_the_fit_recovers_the_model(truth, fitted):
    *_, module, mean = truth
    parameters = fitted.parameters
    found = parameters.alpha[:, None] + parameters.beta @ fitted.z.T
    assert np.corrcoef(found.ravel(), np.log(mean).ravel())[0, 1] > 0.97
    np.testing.assert_allclose(np.median(parameters.dispersion, axis=1), [2, 12], rtol=0.2)
    assert adjusted_rand_score(module, jx.sclm.cluster(fitted.z, 3)) == 1


def test_it_converges_and_reports(fitted):
    assert fitted.status == "converged"
    assert 10 <= len(fitted.objective) < 200
    assert 0.6 < fitted.acceptance.mean() < 1
    assert fitted.used.sum() == 2
    assert not fitted.parameters.beta[:, ~fitted.used].any()
    assert fitted.z_sd[:, fitted.used].mean() < 0.3
    assert fitted.z_sd[:, ~fitted.used].mean() == pytest.approx(1, abs=0.1)


def test_the_blocked_likelihood_is_the_public_one(truth, fitted):
    whole = jx.sclm.log_likelihood(fitted.parameters, fitted.z, *truth[:2])
    assert fitted.log_likelihood == pytest.approx(float(whole), rel=1e-5)


def test_the_seed_fixes_the_result(truth, fitted):
    counts = jx.sclm.Counts(*truth[:2])
    np.testing.assert_array_equal(jx.sclm.fit(counts, 3, PAPER).draws, fitted.draws)
    assert not np.allclose(jx.sclm.fit(counts, 3, PAPER.replace(seed=1)).draws, fitted.draws)


@pytest.mark.slow
def test_block_size_changes_no_answer(truth, monkeypatch):
    """In float64, where rounding does not flip an acceptance."""
    fits = []
    for memory_gb, cells in ((1, 512), (4e-4, 64)):
        monkeypatch.setattr("jcoexp.devices.reduction.CELLS_A_BLOCK", cells)
        backend = Backend.from_options(DeviceOptions(precision="float64", memory_gb=memory_gb))
        counts = jx.sclm.Counts(truth[0][:, :59], truth[1], backend)
        fits.append(jx.sclm.fit(counts, 2, PAPER.replace(max_rounds=3)))
    assert counts.blocks.size == 64
    np.testing.assert_allclose(fits[0].draws, fits[1].draws, atol=1e-7)
    np.testing.assert_allclose(fits[0].objective, fits[1].objective, rtol=1e-9)
    assert fits[0].status == "max_rounds"


def test_each_dataset_has_its_own_penalty_and_none_recompiles(truth, fitted, compilations):
    counts = jx.sclm.Counts(*truth[:2])
    beta = jx.sclm.fit(counts, 3, PAPER.replace(penalty_strength=[1e5, 1])).parameters.beta
    assert not beta[:250].any()
    assert beta[250:].any(axis=1).all()
    assert not compilations


def test_bic_finds_the_number_of_modules(truth):
    choice = jx.sclm.choose_modules(jx.sclm.Counts(*truth[:2]), range(1, 6), PAPER)
    assert adjusted_rand_score(truth[2], choice.modules) == 1
    assert choice.evidence["bic"][0] > choice.evidence["bic"][1:].max()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_count_stays_with_its_cell_and_dataset(truth, form):
    batch = np.random.default_rng(0).permutation(400) % 40
    fit = jx.sclm.fit(jx.sclm.Counts(form(truth[0]), batch), 3, PAPER.replace(max_rounds=1))
    whole = jx.sclm.log_likelihood(fit.parameters, fit.z, truth[0], batch)
    assert fit.log_likelihood == pytest.approx(float(whole), rel=1e-5)
