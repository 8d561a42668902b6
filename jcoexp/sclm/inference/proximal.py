"""The proximal step, as an optax transformation, and the optimisers that may drive it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jcoexp.sclm.penalties import soft_threshold


def proximal_gradient(
    step_size: Any, strength: Any, prox: Callable[[Any, Any], Any] = soft_threshold
) -> optax.GradientTransformation:
    """Proximal gradient descent on f(p) + strength · penalty(p): p ← prox(p − s ∇f, s · strength).

    ``step_size`` and ``strength`` are numbers, or pytrees like the parameters with a value for
    each coordinate. The threshold uses the step that the coordinate took, so the fixed points
    are the penalised optimum whatever the steps. A coordinate that ``prox`` sends to zero is
    exactly zero after ``optax.apply_updates``.
    """

    def move(gradient: Any, value: Any, step: Any, weight: Any) -> Any:
        target = value - step * gradient
        return prox(target, jnp.broadcast_to(step * weight, target.shape)) - value

    def update(updates: Any, params: Any) -> Any:
        if params is None:
            raise ValueError(
                "proximal_gradient needs the parameters: update(grads, state, params)."
            )
        steps, weights = (jax.tree.broadcast(each, params) for each in (step_size, strength))
        return jax.tree.map(move, updates, params, steps, weights)

    return optax.stateless(update)


def proximal_descent(
    gradient: Callable[[Any], Any],
    objective: Callable[[Any], Any],
    proximal: optax.GradientTransformation,
    optimizer: optax.GradientTransformation,
    start: Any,
    n_steps: int,
) -> Any:
    """Minimise a penalised ``objective``, whose smooth part has this ``gradient``, with any optimiser.

    A threshold applied after Adam's or momentum's step has the wrong fixed points. So the optimiser
    is given the gradient mapping instead, p − prox(p − s ∇f), which is zero at the optimum alone.
    The result is the best of the proximal points that were passed, so its zeros are exact.
    """

    def step(_: Any, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, state, best, lowest = carry
        move = proximal.update(gradient(point), proximal.init(point), point)[0]
        value = objective(point + move)
        best = jnp.where(value <= lowest, point + move, best)
        updates, state = optimizer.update(-move, state, point)
        return optax.apply_updates(point, updates), state, best, jnp.fmin(value, lowest)

    carry = start, optimizer.init(start), start, jnp.full((), jnp.inf, start.dtype)
    return jax.lax.fori_loop(0, n_steps, step, carry)[2]


def sgd(*, momentum: float = 0.5) -> optax.GradientTransformation:
    """Whole proximal gradient steps, with Nesterov's momentum."""
    return optax.sgd(1.0, momentum, nesterov=True)


def adam(*, learning_rate: float = 0.02) -> optax.GradientTransformation:
    """Adam, whose steps in α and β are about ``learning_rate``."""
    return optax.adam(learning_rate)


OPTIMIZERS = {"sgd": sgd, "adam": adam}
