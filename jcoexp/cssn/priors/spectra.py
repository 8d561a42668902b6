"""Eigenvalues of genes × genes arrays: cross-validated, and raised to make a valid correlation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.cssn.model import correlation

MAX_EXACT_GENES = 1024
"""Beyond this a whole eigendecomposition is too slow to make for every component."""


class Evidence(NamedTuple):
    """A weighted mean of products less a baseline, Σ w (x xᵀ − baseline) / total, and some of its cells."""

    mean: Float[Array, "genes genes"]
    """With zeros on the diagonal, as has the baseline."""
    baseline: Float[Array, "genes genes"]
    total: Float[Array, ""]
    """Σ w² over all cells."""
    values: Float[Array, "cells genes"]
    weights: Float[Array, " cells"]


class LowRank(NamedTuple):
    """An estimate of the form U diag(c) Uᵀ, and the share of each eigenvalue that is signal."""

    estimate: Float[Array, "genes genes"]
    axes: Float[Array, "genes rank"]
    multiples: Float[Array, " rank"]
    reliability: Float[Array, " rank"]


def off_diagonal(
    square: Float[Array, "genes genes"], diagonal: Any = 0
) -> Float[Array, "genes genes"]:
    """The same entries off the diagonal, and ``diagonal`` on it."""
    return jnp.where(jnp.eye(len(square), dtype=bool), diagonal, square)


def starting_axes(values: Float[Array, "cells genes"], rank: int) -> Float[Array, "genes rank"]:
    """Scrambled sums of cells: as good as random, and they follow any reordering of the genes."""
    rank = min(rank, values.shape[1])
    return jnp.sin(7 * jnp.cumsum(values[jnp.arange(rank + 3) % len(values)], axis=0)[3:]).T


def leading_eigenpairs(
    apply: Callable[[Array], Array], start: Float[Array, "*maps genes rank"], n_iterations: int
) -> tuple[Float[Array, "*maps rank"], Float[Array, "*maps genes rank"]]:
    """The eigenpairs of largest size of a symmetric map, in rising order, by subspace iteration."""

    def iterate(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        axes = jnp.linalg.qr(state[1])[0]
        return axes, apply(axes)

    axes, image = jax.lax.fori_loop(0, n_iterations + 1, iterate, (start, start))
    eigenvalues, rotation = jnp.linalg.eigh(axes.mT @ image)
    return eigenvalues, axes @ rotation


def isotonic(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """The nearest rising sequence, by the max–min formula over the means of all runs."""
    sums, index = jnp.cumsum(values), jnp.arange(len(values))
    length = index[None] - index[:, None] + 1
    means = (sums[None] - (sums - values)[:, None]) / jnp.maximum(length, 1)
    lowest = jax.lax.cummin(means, axis=1, reverse=True)
    return jnp.where(length > 0, lowest, -jnp.inf).max(axis=0)


def cross_validated_low_rank(
    evidence: Evidence,
    fitted: Float[Array, "genes genes"],
    gene_weights: Float[Array, " genes"],
    start: Float[Array, "genes rank"],
    n_folds: int,
    n_iterations: int,
) -> LowRank:
    """The leading eigenvectors of the mean less what is ``fitted``, with held-out eigenvalues.

    These are cross-validated eigenvalues (Bartz, 2016). ``gene_weights`` scale the rows and columns
    from which the eigenvectors are found, so that noisy genes lead them less.
    """
    mean, baseline, total, values, weights = evidence
    n_kept = len(values) // n_folds * n_folds
    folds = values[:n_kept].reshape(-1, n_folds, values.shape[1]).swapaxes(0, 1)
    fold_weights = weights[:n_kept].reshape(-1, n_folds).T

    mean -= fitted
    expected = (fold_weights.sum() * baseline + (fold_weights**2).sum() * fitted) / n_folds
    restored = mean + expected / total
    # One more fold, of weight zero, gives the axes of all cells.
    folds = jnp.concatenate([folds, folds[:1]])
    fold_weights = jnp.pad(fold_weights, ((0, 1), (0, 0)))
    squares = jnp.einsum("fc,fcg->fg", fold_weights, folds**2)[..., None]

    def products(axes: Float[Array, "folds genes rank"]) -> Array:
        """Each fold's Σ w x xᵀ, off its diagonal, times its axes."""
        return folds.mT @ (fold_weights[..., None] * (folds @ axes)) - squares * axes

    def without_fold(axes: Float[Array, "folds genes rank"]) -> Array:
        axes = gene_weights[None, :, None] * axes
        image = jnp.einsum("gh,fhr->fgr", restored, axes) - products(axes) / total
        return gene_weights[None, :, None] * image.at[-1].add(-expected @ axes[-1] / total)

    def held_out(axes: Float[Array, "folds genes rank"]) -> Array:
        image = products(axes) - jnp.einsum("gh,fhr->fgr", expected, axes)
        return (axes * image)[:-1].sum(axis=(0, 1))

    found = leading_eigenpairs(without_fold, jnp.tile(start, (n_folds + 1, 1, 1)), n_iterations)[1]
    axes = found[-1]
    seen = (axes * (mean @ axes)).sum(axis=0)
    excess = held_out(jnp.broadcast_to(axes, found.shape)) - held_out(found)
    replicated = isotonic(seen - excess / ((fold_weights**2).sum() + 1e-12))
    # James and Stein's factor, so that a term whose held-out eigenvalues are all noise is zero.
    replicated *= jnp.maximum(1 - 24 / (total * replicated @ replicated + 1e-12), 0)
    reliability = jnp.clip(replicated * seen / (seen**2 + 1e-12), 1e-6, 0.999)
    # Without their diagonals the outer products of the axes overlap, so their multiples are solved for.
    gram = jnp.diag(1 / reliability) - (axes**2).T @ axes**2
    multiples = jax.scipy.linalg.solve(gram, seen, assume_a="pos")
    return LowRank(off_diagonal((axes * multiples[None]) @ axes.T), axes, multiples, reliability)


def along_axes(
    evidence: Evidence, eigenvalues: Float[Array, " rank"], axes: Float[Array, "genes rank"]
) -> tuple[Float[Array, "genes genes"], Float[Array, "genes genes"]]:
    """The part of a mean that lies along the pooled ``axes``, and the variance of its error.

    A change of the programs that all cells share needs no eigenvectors of its own. Entry (a, b) of
    Uᵀ mean U has a prior variance c λₐ λ_b. The likelihood sets one c for the diagonal, where a
    program grows stronger or weaker, and one for the entries that couple programs.
    """
    strength = jnp.maximum(eigenvalues, 0)
    mean, scores = evidence.mean, evidence.values @ axes
    weights = (evidence.weights**2 / ((evidence.weights**2).sum() + 1e-12))[:, None]
    second, fourth = (weights * scores).T @ scores, (weights * scores**2).T @ scores**2
    independent = jnp.outer(jnp.diagonal(second), jnp.diagonal(second))
    noise = jnp.maximum(fourth - second**2, independent) / evidence.total + 1e-12
    seen, scales = (
        axes.T @ mean @ axes,
        jnp.append(0, jnp.geomspace(1e-5, 10, 60, dtype=mean.dtype)),
    )
    priors = scales[:, None, None] * jnp.outer(strength, strength)[None]
    deviance = seen[None] ** 2 / (priors + noise[None]) + jnp.log(priors + noise[None])
    diagonal = jnp.eye(len(seen), dtype=bool)[None]
    on, off = (
        jnp.where(at, deviance, 0).sum((1, 2), keepdims=True) for at in (diagonal, ~diagonal)
    )
    chance = jnp.where(diagonal, jax.nn.softmax(-on / 2, axis=0), jax.nn.softmax(-off / 4, axis=0))
    gain = (chance * priors / (priors + noise[None])).sum(axis=0)

    def impute_diagonal(_: Array, core: Array) -> Array:
        diagonal = ((axes @ core) * axes).sum(axis=1, keepdims=True)
        return gain * (seen + axes.T @ (diagonal * axes))

    core = jax.lax.fori_loop(0, 3, impute_diagonal, gain * seen)
    return off_diagonal(axes @ core @ axes.T), 2 * axes**2 @ (gain * noise) @ (axes**2).T


def valid_correlation(
    pairs: Float[Array, "genes genes"], floor: Float[Array, ""], start: Float[Array, "genes rank"]
) -> Float[Array, "genes genes"]:
    """These correlations, once eigenvalues are raised to ``floor``.

    With many genes only the leading eigenvalues are raised, and a ridge covers any others.
    """

    def indefinite(covariance: Array) -> Array:
        return jnp.isnan(jnp.linalg.cholesky(covariance, symmetrize_input=False)[-1, -1])

    def repaired() -> Array:
        if len(pairs) <= MAX_EXACT_GENES:
            eigenvalues, axes = jnp.linalg.eigh(pairs)
        else:
            eigenvalues, axes = leading_eigenpairs(lambda axes: pairs @ axes, start, 12)
        raised = (axes * jnp.maximum(floor - 1 - eigenvalues, 0)[None]) @ axes.T
        covariance, variances = pairs + raised, 1 + jnp.diagonal(raised)
        if len(pairs) > MAX_EXACT_GENES:
            ridge = jax.lax.while_loop(
                lambda ridge: (
                    (ridge < 1e3) & indefinite(off_diagonal(covariance, variances[None] + ridge))
                ),
                lambda ridge: 2 * ridge + floor,
                0 * floor,
            )
            variances += ridge
        return correlation(off_diagonal(covariance, variances[None]))

    short = indefinite(off_diagonal(pairs, 1 - floor))
    return off_diagonal(jax.lax.cond(short, repaired, lambda: pairs), 1)
