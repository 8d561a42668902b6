"""LTMG (Wan et al., 2019): each gene's log expression as a mixture of normals, censored on the left.

A zero says only that the value lies below the gene's cut, its lowest observed value.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, logsumexp
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from jcoexp.devices import compiled

MAX_COMPONENTS, N_STEPS, N_BINS = 5, 200, 64
MIN_DEVIATION = 0.1
"""Tied values would otherwise draw a component onto themselves."""


class CensoredMixture(NamedTuple):
    """A component that is not in use has weight zero."""

    weights: Float[Array, "*genes components"]
    means: Float[Array, "*genes components"]
    deviations: Float[Array, "*genes components"]
    bic: Float[Array, "*genes"]

    def log_joint(self, values: Float[Array, " values"]) -> Float[Array, "components values"]:
        return jnp.log(self.weights)[:, None] + norm.logpdf(
            values[None], self.means[:, None], self.deviations[:, None]
        )


def fit_mixture(
    values: Float[Array, " values"],
    counts: Float[Array, " values"],
    n_censored: Float[Array, ""],
    cut: Float[Array, ""],
    size: Array,
) -> CensoredMixture:
    """EM with ``size`` components, for sorted values that each stand for ``counts`` cells."""
    numbers, n_cells = jnp.arange(MAX_COMPONENTS), counts.sum() + n_censored
    quantiles = (n_censored + jnp.cumsum(counts)) / n_cells
    spread = jnp.maximum((values[-1] - cut) / (2 * size), MIN_DEVIATION)
    wanted = (numbers + 0.5) / size
    # Where there are zeros the first component starts among them, and the others among the values.
    censored = n_censored / n_cells
    wanted = jnp.where(
        censored > 0.05,
        censored + (1 - censored) * (numbers - 0.5) / jnp.maximum(size - 1, 1),
        wanted,
    )
    means = jnp.where(wanted < censored, cut - spread, jnp.interp(wanted, quantiles, values))

    def improve(_: Array, mixture: CensoredMixture) -> CensoredMixture:
        weights, means, deviations, _ = mixture
        joint, z = mixture.log_joint(values), (cut - means) / deviations
        below = jnp.log(weights) + log_ndtr(z)
        seen, hidden = (
            counts[None] * jax.nn.softmax(joint, axis=0),
            n_censored * jax.nn.softmax(below),
        )
        # The first two moments of a normal below the cut, about its mean, by Mills's ratio.
        ratio = jnp.exp(norm.logpdf(z) - log_ndtr(z))
        distance, total = values[None] - means[:, None], seen.sum(axis=1) + hidden + 1e-12
        shift = ((seen * distance).sum(axis=1) - hidden * deviations * ratio) / total
        square = (
            (seen * distance**2).sum(axis=1) + hidden * deviations**2 * (1 - z * ratio)
        ) / total
        likelihood = counts @ logsumexp(joint, axis=0) + n_censored * logsumexp(below)
        return CensoredMixture(
            (numbers < size) * total / n_cells,
            means + shift,
            jnp.sqrt(jnp.maximum(square - shift**2, MIN_DEVIATION**2)),
            (3 * size - 1) * jnp.log(n_cells) - 2 * likelihood,
        )

    weights = ((numbers < size) / size).astype(values.dtype)
    return jax.lax.fori_loop(
        0, N_STEPS, improve, CensoredMixture(weights, means, spread + 0 * means, cut)
    )


@compiled
def fit_mixtures(
    values: Float[Array, "genes values"],
    counts: Float[Array, "genes values"],
    n_censored: Float[Array, " genes"],
    cuts: Float[Array, " genes"],
) -> tuple[CensoredMixture, Float[Array, "genes values"]]:
    """Each gene's mixture of lowest BIC, and each value's state under it.

    A state is the rank of the likeliest component's mean among those above the cut, or 0 below it.
    """

    def of_gene(gene: tuple[Array, Array, Array, Array]) -> tuple[CensoredMixture, Array]:
        fits = jax.vmap(lambda size: fit_mixture(*gene, size))(jnp.arange(1, MAX_COMPONENTS + 1))
        best = jax.tree.map(lambda each: each[jnp.nan_to_num(fits.bic, nan=jnp.inf).argmin()], fits)
        active = (best.weights > 0) & (best.means >= gene[3])
        ranks = (active[None] & (best.means[None] <= best.means[:, None])).sum(axis=1)
        return best, ranks[best.log_joint(gene[0]).argmax(axis=0)]

    return jax.lax.map(of_gene, (values, counts, n_censored, cuts), batch_size=32)


def expression_states(expression: np.ndarray) -> tuple[CensoredMixture, np.ndarray]:
    """The mixtures of cells × genes of non-negative values, and each value's state.

    The logarithms are first put in bins, so that the fit's time does not grow with the cells. A gene
    whose only component lies below its cut has state 1 wherever it is seen.
    """
    seen, genes = expression > 0, np.arange(expression.shape[1])
    logs = np.log(expression, np.zeros(expression.shape), where=seen)
    cuts = np.where(seen.any(axis=0), logs.min(axis=0, where=seen, initial=np.inf), 0)
    width = (np.maximum(logs.max(axis=0, where=seen, initial=-np.inf), cuts) - cuts + 1e-6) / N_BINS
    bins = np.clip((logs - cuts) / width, 0, N_BINS - 1).astype(int) + N_BINS * genes
    counts, sums = (
        np.bincount(bins[seen], each, N_BINS * len(genes)).reshape(-1, N_BINS)
        for each in (None, logs[seen])
    )
    middles = cuts[:, None] + width[:, None] * (np.arange(N_BINS) + 0.5)
    values = np.divide(sums, counts, middles, where=counts > 0)
    given = values, counts, (~seen).sum(axis=0), cuts
    mixtures, states = jax.device_get(fit_mixtures(*(jnp.asarray(each, float) for each in given)))
    states = np.where(states.any(axis=1, keepdims=True), states, 1)
    return mixtures, states.ravel()[bins] * seen
