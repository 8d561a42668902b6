"""The proximal step, as an optax transformation."""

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
