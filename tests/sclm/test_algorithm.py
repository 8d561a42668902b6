"""scLM as a pure function: ``init``, ``step`` and ``run``."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jcoexp as jx
from jcoexp.sclm.inference import algorithm, gene_step
from jcoexp.sclm.inference.cell_step import update_cells
from jcoexp.sclm.inference.initial import varimax
from jcoexp.sclm.inference.rebalance import unit_scaled

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def adata():
    shape = {"n_datasets": 2, "n_cells": [260, 100], "n_genes": 90, "means": (1, 20)}
    return jx.simulate.planted_modules(**shape, n_modules=3, strength=0.7)


@pytest.fixture(scope="module")
def data(adata):
    return jx.get.sclm_data(adata)


def horseshoe(z):
    """The usual closed-form bound on its density."""
    return jnp.log(jnp.log1p(2 / (z**2 + 1e-6))).sum()


def test_the_scan_and_the_streamed_driver_take_the_same_steps(adata, data):
    em, counts = jx.sclm.em(3), jx.sclm.Counts(adata.X, adata.obs["batch"].cat.codes.to_numpy())
    state, streamed = em.init(KEY, data), counts.cohort(data.starts)
    traced, info = jax.jit(em.step)(KEY, state, data)
    with jax.transfer_guard_device_to_host("disallow"):
        looped, other = em.step(KEY, state, streamed)
    assert float(info.objective) == pytest.approx(float(other.objective), rel=1e-6)
    moved = np.abs(traced.shared.position - looped.shared.position).max(axis=1)
    assert np.median(moved) < 1e-3


@pytest.mark.slow
def test_a_run_vmaps_over_seeds_and_penalties_and_starts_warm(adata, data):
    em, keys, strengths = jx.sclm.em(3), jax.random.split(KEY, 2), jnp.array([1.0, 30.0])
    fits = jax.vmap(lambda key, strength: em.run(key, data, 6, strength))(keys, strengths)
    assert fits.objective.shape == (2, 6)
    assert np.isfinite(fits.objective).all()
    zeros = (fits.parameters.beta == 0).mean(axis=(1, 2))
    assert zeros[0] < 0.1 < 0.3 < zeros[1]

    first = jax.tree.map(lambda leaf: leaf[0], fits)
    match = np.corrcoef(first.parameters.beta.T, adata.obsm["true_activity"].T)[:3, 3:]
    assert np.abs(match).max(axis=0).min() > 0.85
    warm = em.run(KEY, data, 6, start=first)
    assert abs(warm.objective[0] - first.objective[-1]) < 80  # three sd of two draws
    assert warm.penalty_strength.tolist() == [1, 1]


@pytest.mark.parametrize("method", ["paper", "adaptive"])
def test_no_deterministic_step_lowers_the_objective(data, method):
    em = jx.sclm.em(3, method=method, prior=horseshoe)
    model, state = em.model_for(data), em.init(KEY, data)

    def objective(state):
        """With every cell held, the pass only evaluates."""
        state = unit_scaled(state) if model.unit_scale else state
        held = state._replace(shared=state.shared._replace(free=0 * state.shared.free))
        sums = data.reduce(update_cells, model, held)[0]
        cost = jnp.abs(state.cells.beta) @ state.shared.free[1:]
        sums = sums._replace(penalty=jax.ops.segment_sum(cost, data.batch, 2))
        return algorithm.objective(model, state.shared, sums)

    @jax.jit
    def values(state):
        sums, cells = data.reduce(update_cells, model, state)
        states = [state, state._replace(cells=cells)]
        trial = gene_step.step_parameters(model, state.shared, sums)
        still = gene_step.Proposal(trial.position, *[0 * trial.damping] * 5)
        trying = states[-1]._replace(shared=trial)
        found = data.reduce(algorithm.cell_step.trial_sums, model, trying, trial.position)[0]
        shared = gene_step.settle(model, state.shared, trial, still, sums, found)[0]
        states.append(states[-1]._replace(shared=shared))
        states.append(algorithm.finish_round(model, states[-1], data.batch))
        return jax.lax.map(objective, jax.tree.map(lambda *each: jnp.stack(each), *states))

    step, gains = jax.jit(em.step), []
    for key in jax.random.split(KEY, 8):
        gains.append(np.diff(values(state)))
        state = step(key, state, data)[0]
    assert np.min(gains) > -0.1  # float32 rounds an objective of 10⁵ by about that
    # The default starts at its best shift, so there the last step may have nothing to do.
    assert np.max(gains, axis=0)[: 3 if method == "paper" else 2].min() > 0


def test_a_lasting_fall_is_no_convergence(data):
    em = jx.sclm.em(3)
    state, rounds = em.init(KEY, data), np.arange(50.0)
    assert em.stopped(-1e5 + 0 * rounds, state)
    assert not em.falling(-1e5 + 0 * rounds, state)
    assert em.falling(-1e5 - 5 * rounds, state)
    assert not em.stopped(-1e5 + 100 * rounds, state)


def test_max_rounds_is_the_number_of_rounds(adata):
    record = jx.tl.sclm(adata, max_rounds=1, copy=True).uns["sclm"]
    assert (len(record["objective"]), record["status"]) == (1, "max_rounds")


@pytest.mark.slow
def test_a_likelihood_learns_its_option(adata):
    lossy = adata.copy()
    lossy.X = lossy.X.toarray() * (np.random.default_rng(0).random(lossy.shape) > 0.25)
    fit = jx.sclm.em(3, likelihood="zero_inflated").run(KEY, jx.get.sclm_data(lossy), 40)
    assert float(jax.nn.sigmoid(fit.learned["likelihood"]["logit"])) == pytest.approx(
        0.25, abs=0.015
    )


def test_varimax_finds_a_rotated_sparse_matrix():
    truth = np.kron(np.diag([3.0, 2, 1]), np.ones((10, 1)))
    truth = np.vstack([truth, np.zeros((30, 3))])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    np.testing.assert_allclose(varimax(jnp.asarray(truth @ rotation)), truth, atol=1e-4)


def test_bad_arguments_are_explained(data):
    with pytest.raises(jx.InputError, match="given to init or run"):
        jx.sclm.em(3, penalty_strength=1.0)
    with pytest.raises(jx.InputError, match="start has"):
        jx.sclm.em(2).run(KEY, data, start=jx.sclm.em(3).init(KEY, data))
    with pytest.raises(jx.InputError, match="at most 64"):
        jx.sclm.em(70).init(KEY, data)
    with pytest.raises(jx.InputError, match="no covariates"):
        jx.sclm.em(3, method="paper").init(KEY, replace(data, covariates=jnp.ones((360, 1))))
