"""The model of scLM: log μ[cell j, gene i] = αⱼ + βⱼ · zᵢ, with zᵢ ~ N(0, I).

The adaptive method adds γ[dataset of j, i] + cⱼ · δᵢ, for a cell's covariates c.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jcoexp.devices import compiled
from jcoexp.options import FitOptions, Part
from jcoexp.sclm.inference.proximal import OPTIMIZERS
from jcoexp.sclm.inference.samplers import SAMPLERS
from jcoexp.sclm.likelihoods import LIKELIHOODS
from jcoexp.sclm.penalties import PENALTIES
from jcoexp.sclm.priors import CONSTRAINTS, PRIORS, Learned, normal, spike_and_slab

BUILT_IN: dict[str, Any] = {
    "likelihood": LIKELIHOODS,
    "penalty": PENALTIES,
    "sampler": SAMPLERS,
    "prior": PRIORS | {"auto": spike_and_slab},
    "optimizer": OPTIMIZERS,
    "constraint": CONSTRAINTS,
}


def parts(options: FitOptions, path: str = "") -> dict[str, Part]:
    """The parts that ``options`` name, validated. ``path`` is put before each key in an error."""
    specs = {name: getattr(options, name) for name in BUILT_IN}
    if options.method == "paper" and options.prior == "auto":
        specs["prior"] = "normal"
    if isinstance(options.optimizer, tuple):
        specs["optimizer"] = {"name": _as_given, "optimizer": options.optimizer}
    return {k: Part.resolve(v, BUILT_IN[k], path + k) for k, v in specs.items() if v is not None}


def _as_given(*, optimizer: Any) -> Any:
    return optimizer


class TracedPart(eqx.Module):
    """A part inside compiled code. Its float options are arrays, so a sweep compiles once."""

    function: Callable[..., Any] = eqx.field(static=True)
    fixed: tuple[tuple[str, Any], ...] = eqx.field(static=True)
    traced: dict[str, Any]

    @classmethod
    def from_part(cls, part: Part) -> "TracedPart":
        options = part.options.items()
        traced = {k: np.asarray(v) for k, v in options if isinstance(v, float) or eqx.is_array(v)}
        fixed = ((k, tuple(v) if isinstance(v, list) else v) for k, v in options if k not in traced)
        return cls(part.function, tuple(fixed), traced)

    def options(self, learned: dict[str, Any] | None = None) -> dict[str, Any]:
        """With the ``learned`` ones at these values, or else at their start."""
        fixed = {k: v.start if isinstance(v, Learned) else v for k, v in self.fixed}
        return fixed | self.traced | (learned or {})

    def __call__(self, *args: Any, learned: dict[str, Any] | None = None) -> Any:
        return self.function(*args, **self.options(learned))


class Model(eqx.Module):
    """The replaceable parts."""

    likelihood: TracedPart
    penalty: TracedPart
    sampler: TracedPart
    prior: TracedPart
    optimizer: TracedPart
    n_transitions: int = eqx.field(static=True)
    n_known: int = eqx.field(static=True)
    """The last columns of β that are given, not fitted: a constant, then the covariates. A
    gene's effects of them are sampled together with its z, with which they are correlated."""
    constraint: TracedPart | None = None

    @classmethod
    def from_options(cls, options: FitOptions | None = None) -> "Model":
        """The parts that ``options`` name; by default the published ones."""
        options = options or FitOptions(method="paper")
        found: Any = {name: TracedPart.from_part(part) for name, part in parts(options).items()}
        n_known = int(options.method == "adaptive")
        return cls(**found, n_transitions=options.n_transitions, n_known=n_known)

    def with_covariates(self, n_covariates: int) -> "Model":
        return replace(self, n_known=1 + n_covariates) if self.n_known else self

    @property
    def unit_scale(self) -> bool:
        """Whether each dimension of z is kept at a root mean square of 1, so that λ means one thing."""
        return self.n_known > 0 and self.constraint is None

    def n_latent(self, position: Array) -> int:
        return position.shape[-1] - self.n_known

    def z(self, position: Float[Array, "*genes width"]) -> Float[Array, "*genes width"]:
        """z at a chain's position, followed by the effects of the known columns."""
        if self.constraint is None:
            return position
        latent = slice(self.n_latent(position))
        return position.at[..., latent].set(self.constraint(position[..., latent]))

    def log_prior(self, position: Float[Array, " width"], learned: dict[str, Any]) -> Array:
        """The prior's log-density of a position, with a standard normal one for the effects."""
        z, slope = jax.jvp(self.z, (position,), (jnp.ones_like(position),))
        latent, effects = jnp.split(z, [self.n_latent(position)])
        return self.prior(latent, learned=learned) + normal(effects) + jnp.log(jnp.abs(slope)).sum()

    def probability(
        self,
        draws: Float[Array, "draws genes latent"],
        spread: Float[Array, "genes latent"],
        learned: dict[str, Any],
    ) -> Float[Array, "genes latent"]:
        """That z is not zero, by the prior's attribute ``nonzero``; or else by z's sign."""
        if (nonzero := getattr(self.prior.function, "nonzero", None)) is None:
            return jax.scipy.special.erf(jnp.abs(draws.mean(axis=0)) / spread / 2**0.5)
        options = self.prior.options(learned)
        return jax.vmap(jax.vmap(lambda z: nonzero(z, **options)))(draws).mean(axis=0)

    def terms(
        self, counts: Array, log_mean: Array, dispersion: Array, learned: Any = None
    ) -> tuple[Array, Array]:
        """A count's log-probability: the term that depends on the mean, and the rest."""
        if split := getattr(self.likelihood.function, "terms", None):
            return split(counts, log_mean, dispersion, **self.likelihood.options(learned))
        value = self.likelihood(counts, log_mean, dispersion, learned=learned)
        return value, jnp.zeros_like(value)

    def first_options(self, n_latent: int, dtype: Any) -> dict[str, dict[str, Array]]:
        """The start of every `Learned` option."""
        return {
            name: {
                k: jnp.full(shape, v.start, dtype)
                for k, v in getattr(self, name).fixed
                if isinstance(v, Learned)
            }
            for name, shape in {"likelihood": (), "prior": (n_latent,)}.items()
        }


class Parameters(eqx.Module):
    """What is fitted by maximum likelihood."""

    alpha: Float[ArrayLike, " cells"]
    beta: Float[ArrayLike, "cells latent"]
    dispersion: Float[ArrayLike, "batches genes"]
    """θ, of each gene in each dataset."""
    intercept: Float[ArrayLike, "batches genes"] | None = None
    """γ, which the published model lacks."""
    effects: Float[ArrayLike, "genes covariates"] | None = None
    """δ."""


def log_mean(
    alpha: Float[Array, " cells"],
    beta: Float[Array, "cells latent"],
    z: Float[Array, "genes latent"],
) -> Float[Array, "cells genes"]:
    """Equation 8."""
    return alpha[:, None] + beta @ z.T


@compiled
def log_likelihood(
    parameters: Parameters,
    z: Float[ArrayLike, "genes latent"],
    counts: ArrayLike,
    batch: Int[ArrayLike, " cells"],
    penalty_strength: ArrayLike = 0.0,
    model: Model | None = None,
    covariates: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The penalised log-likelihood, Σ log f(x | μ, θ) − Σⱼ λ[dataset of j] · penalty(βⱼ).

    It is differentiable in ``parameters`` and ``z``, and builds cells × genes arrays; `fit`
    evaluates the same terms in blocks. Equation 11 is this plus the prior's log-density of z.

    Parameters
    ----------
    counts
        Cells × genes.
    batch
        Each cell's dataset, numbered from 0.
    penalty_strength
        λ: one number, or one a dataset.
    covariates
        Cells × covariates, if the parameters have their effects.
    """
    model = model or Model.from_options()
    alpha, beta, dispersion, z = map(
        jnp.asarray, (parameters.alpha, parameters.beta, parameters.dispersion, z)
    )
    means = log_mean(alpha, beta, z)
    if parameters.intercept is not None:
        means += jnp.asarray(parameters.intercept)[batch]
    if covariates is not None:
        means += jnp.asarray(covariates) @ jnp.asarray(parameters.effects).T
    in_mean, rest = model.terms(jnp.asarray(counts, means.dtype), means, dispersion[batch])
    strength = jnp.broadcast_to(penalty_strength, len(dispersion))[batch]
    return (in_mean + rest).sum() - (strength * model.penalty().value(beta).sum(axis=1)).sum()
