"""The model of scLM: log μ[cell j, gene i] = αⱼ + βⱼ · zᵢ, with zᵢ ~ N(0, I).

The adaptive method adds γ[dataset of j, i] + cⱼ · δᵢ, for a cell's covariates c.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jcoexp.devices import compiled
from jcoexp.options import FitOptions, Part
from jcoexp.sclm.likelihoods import LIKELIHOODS
from jcoexp.sclm.penalties import PENALTIES
from jcoexp.sclm.samplers import SAMPLERS


def normal(z: Float[Array, " latent"]) -> Float[Array, ""]:
    """The published prior's log-density, up to a constant."""
    return -z @ z / 2


PRIORS = {"normal": normal}
BUILT_IN: dict[str, Any] = {
    "likelihood": LIKELIHOODS,
    "penalty": PENALTIES,
    "sampler": SAMPLERS,
    "prior": PRIORS,
}


def parts(options: FitOptions, path: str = "") -> dict[str, Part]:
    """The parts that ``options`` name, validated. ``path`` is put before each key in an error."""
    return {k: Part.resolve(getattr(options, k), table, path + k) for k, table in BUILT_IN.items()}


class TracedPart(eqx.Module):
    """A part inside compiled code. Its float options are arrays, so a sweep compiles once."""

    function: Callable[..., Any] = eqx.field(static=True)
    fixed: tuple[tuple[str, Any], ...] = eqx.field(static=True)
    traced: dict[str, Any]

    @classmethod
    def of(cls, part: Part) -> "TracedPart":
        options = part.options.items()
        traced = {k: np.asarray(v) for k, v in options if isinstance(v, float) or eqx.is_array(v)}
        fixed = ((k, tuple(v) if isinstance(v, list) else v) for k, v in options if k not in traced)
        return cls(part.function, tuple(fixed), traced)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args, **dict(self.fixed), **self.traced)


class Model(eqx.Module):
    """The replaceable parts."""

    likelihood: TracedPart
    penalty: TracedPart
    sampler: TracedPart
    prior: TracedPart
    n_known: int = eqx.field(static=True, default=0)
    """The last dimensions of β that are given, not fitted: a constant, then the covariates. A
    gene's effects of them are sampled together with its z, with which they are correlated."""

    @classmethod
    def of(cls, options: FitOptions | None = None, n_covariates: int = 0) -> "Model":
        """The parts that ``options`` name; by default the published ones."""
        options = options or FitOptions(method="paper")
        found, n_known = parts(options), 1 + n_covariates if options.method == "adaptive" else 0
        return cls(**{name: TracedPart.of(part) for name, part in found.items()}, n_known=n_known)

    def log_prior(self, z: Array) -> Array:
        """The prior's log-density of z, and a standard normal one of the effects after it."""
        n_latent = len(z) - self.n_known
        return self.prior(z[:n_latent]) + normal(z[n_latent:])

    def terms(self, counts: Array, log_mean: Array, dispersion: Array) -> tuple[Array, Array]:
        """A count's log-probability: the term that depends on the mean, and the rest."""
        terms = self.likelihood(counts, log_mean, dispersion)
        return terms if isinstance(terms, tuple) else (terms, jnp.zeros_like(terms))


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
    model = model or Model.of()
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
