import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jcoexp as jx
from jcoexp.sclm.inference.cell_step import update_cells
from jcoexp.sclm.validation import state_at


def assert_lasso_optimum(beta, slope, strength, tolerance):
    """The slope of the likelihood is λ sign(β) where β is not zero, and within ±λ where it is."""
    zero = beta == 0
    assert zero.any()
    assert not zero.all()
    assert (np.abs(slope - strength * np.sign(beta))[~zero] < tolerance).all()
    assert (np.abs(slope) < strength + tolerance)[zero].all()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
def test_the_transformation_solves_a_lasso_with_unequal_steps(l1_ratio):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 6)) * [1, 1, 5, 1, 0.5, 2]
    target = design @ [2, 0, -1.9, 0, 0, 0] + rng.normal(size=200)
    steps = jnp.asarray(0.5 / (design**2).sum(axis=0))
    prox = jx.sclm.elastic_net(l1_ratio=l1_ratio).prox
    optimiser = optax.chain(optax.identity(), jx.sclm.proximal_gradient({"b": steps}, 60.0, prox))
    assert isinstance(jx.sclm.proximal_gradient(0.1, 1.0), optax.GradientTransformation)

    @jax.jit
    def step(point, state):
        gradient = jax.grad(lambda p: ((design @ p["b"] - target) ** 2).sum() / 2)(point)
        updates, state = optimiser.update(gradient, state, point)
        return optax.apply_updates(point, updates), state

    point = {"b": jnp.ones(6)}
    state = optimiser.init(point)
    for _ in range(200):
        point, state = step(point, state)
    beta = np.asarray(point["b"])
    slope = design.T @ (target - design @ beta) - 60 * (1 - l1_ratio) * beta
    assert_lasso_optimum(beta, slope, 60 * l1_ratio, 0.01)


@pytest.mark.parametrize("optimizer", ["sgd", optax.adam(0.05), optax.lion(0.01)])
def test_the_cell_step_reaches_each_datasets_optimum_from_far_away(optimizer):
    rng = np.random.default_rng(0)
    z, batch, theta = rng.normal(size=(80, 3)), np.arange(12) % 2, rng.uniform(2, 9, (2, 80))
    counts = rng.poisson(np.exp(2 + z @ [1, -0.3, 0]), (12, 80)).astype(np.float32)
    strength = np.array([10.0, 90.0])
    source = jx.sclm.Counts(counts, batch)
    parameters = jx.sclm.Parameters(np.linspace(-8, 9, 12), np.zeros((12, 3)), theta)
    state = state_at(source, parameters, z, strength, {"likelihood": {}, "prior": {}})
    model, data = jx.sclm.em(3, method="paper", optimizer=optimizer).model, source.cohort({})
    for _ in range(30 if optimizer == "sgd" else 100):
        state = state._replace(
            cells=data.reduce(update_cells, model, source.backend.on_first(state))[1]
        )
    cells = state.cells

    alpha, beta = np.asarray(cells.alpha), np.asarray(cells.beta)
    mean = np.exp(alpha[:, None] + beta @ z.T)
    residual = (counts - mean) * theta[batch] / (theta[batch] + mean)
    np.testing.assert_allclose(residual.sum(axis=1), 0, atol=0.01)
    assert_lasso_optimum(beta, residual @ z, strength[batch, None], 0.02)
