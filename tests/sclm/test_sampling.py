"""The chains of z, on a posterior that is far from its quadratic surrogate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.sclm.inference import gene_step
from jcoexp.sclm.validation import state_at

COUNTS, THETA = np.array([0, 0, 1, 0.0]), 2.0
BETA = np.array([[1.5, 0], [2, 0], [0.3, 0], [1, 0]])


def chains(n_chains, **options):
    """Every gene is an independent chain on one skewed posterior. The cells' values are held."""
    counts = jx.sclm.Counts(np.tile(COUNTS[:, None], n_chains))
    parameters = jx.sclm.Parameters(np.full(4, 0.5), BETA, np.full((1, n_chains), THETA))
    learned = {"likelihood": {}, "prior": {}}
    state = state_at(counts, parameters, np.zeros((n_chains, 2)), np.zeros(1), learned)
    state = counts.backend.on_first(state._replace(shared=state.shared._replace(free=np.zeros(3))))
    algorithm, data = jx.sclm.em(2, method="paper", **options), counts.cohort({})
    return algorithm, state, data, algorithm.expand(state, data)[1]


@pytest.mark.parametrize(
    "options",
    [*({"sampler": name} for name in jx.sclm.SAMPLERS), {"constraint": "non_negative"}],
    ids=lambda options: next(iter(options.values())),
)
def test_draws_match_quadrature(options):
    grid = np.linspace(0 if "constraint" in options else -8, 8, 4001)
    mean = np.exp(0.5 + np.outer(grid, BETA[:, 0]))
    likelihood = stats.nbinom.pmf(COUNTS, THETA, THETA / (THETA + mean)).prod(axis=1)
    cumulative = np.cumsum(likelihood * stats.norm.pdf(grid))

    algorithm, state, data, surrogate = chains(4000, **options)
    for seed in range(2):  # as in a fit, the last surrogate is made at a draw
        state, draws = algorithm.draw(jax.random.key(seed), state, data, surrogate, 15)
        surrogate = algorithm.expand(state, data)[1]
    last = np.asarray(draws.z[-1, :, 0])
    assert (
        stats.kstest(last, lambda z: np.interp(z, grid, cumulative / cumulative[-1])).pvalue > 1e-3
    )
    assert 0.2 < draws.acceptance.mean() < 0.99


def test_the_step_size_adapts_to_the_target_acceptance():
    """The preconditioner is eight times too wide."""
    algorithm, state, _, surrogate = chains(4000, sampler="hmc")
    shared, wide = state.shared, surrogate._replace(scale=8 * surrogate.scale)
    for key in jax.random.split(jax.random.key(0), 100):
        proposal = gene_step.propose(key, algorithm.model, shared, wide, 0.3)
        shared = shared._replace(position=proposal.position, step_size=proposal.step_size)
    assert float(proposal.acceptance.mean()) == pytest.approx(0.7, abs=0.03)
    assert jnp.max(shared.step_size) < 0.6
