"""The few combinations of features along which many pairs' products change together.

Each pair's products are regressed on the features in two halves of the cells. The sum of the two
halves' coefficients holds signal and noise, and their difference holds the same noise alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from jcoexp.cssn.features import orthonormal
from jcoexp.cssn.moments import product_sums
from jcoexp.devices import Backend

LARGEST_VALUE = 4.0
MARGIN = 1.15
"""A profile must be this much stronger than the strongest that noise gave."""
STRATA = (0.7, 0.9, 0.97)
"""Pairs are grouped at these quantiles of their pooled correlation: linked pairs vary more."""
ROUNDS = 6


class Profiles(NamedTuple):
    """Directions in the space of features, the strongest first."""

    directions: np.ndarray
    """Features × profiles."""
    error: np.ndarray
    """The variance of each profile's value in a cell, as a share of its variance among cells."""


def tamed(values: np.ndarray) -> np.ndarray:
    """Values whose products have light tails, and about the same variance in every cell."""
    clipped = np.clip(values, -LARGEST_VALUE, LARGEST_VALUE)
    length = np.einsum("cg,cg->c", clipped, clipped)[:, None]
    return clipped * np.sqrt((4 + length.mean()) / (4 + length))


def regress(
    values: np.ndarray, features: np.ndarray, basis: np.ndarray, half: np.ndarray, backend: Backend
) -> np.ndarray:
    """2 × pairs × directions: the sum and the difference of two halves' standardised slopes."""
    first, second = np.triu_indices(values.shape[1], 1)
    pairs = first * values.shape[1] + second
    leverage = (((features - features.mean(axis=0)) @ basis) ** 2).mean(axis=1, keepdims=True)
    fourth = product_sums(values**2, leverage, backend).ravel()[pairs]
    scale = 1 / np.sqrt(np.maximum(fourth, np.median(fourth)) + 1e-12)
    slopes = []
    for cells in (half, ~half):
        weights = np.column_stack([np.ones(cells.sum(), features.dtype), features[cells]])
        sums = product_sums(values[cells], weights, backend).reshape(weights.shape[1], -1)
        centring = np.vstack([-weights[:, 1:].mean(axis=0) @ basis, basis])
        slopes.append(sums.take(pairs, axis=1).T @ centring.astype(sums.dtype) * scale[:, None])
    return np.array([slopes[0] + slopes[1], slopes[0] - slopes[1]])


def regress_axes(scores: np.ndarray, design: np.ndarray, half: np.ndarray) -> np.ndarray:
    """As `regress`, for the products of a few principal components, squares included."""
    first, second = np.triu_indices(scores.shape[1])
    products = scores[:, first] * scores[:, second]
    products -= products.mean(axis=0)
    scale = 1 / np.sqrt((design**2).mean(axis=1) @ products**2 + 1e-12)
    signs = np.where(half, 1, -1).astype(design.dtype)[:, None]
    return np.array([products.T @ design, products.T @ (signs * design)]) * scale[:, None]


def find(
    values: np.ndarray,
    scores: np.ndarray,
    pooled: np.ndarray,
    features: np.ndarray,
    kinds: np.ndarray,
    half: np.ndarray,
    most: int,
    backend: Backend,
) -> Profiles:
    """The profiles of some cells' whitened ``values`` and principal ``scores``.

    A module changes many pairs a little and one product of principal components a lot, so both
    kinds of entry are used. ``pooled`` is the genes' correlation over all the cells.
    """
    basis = orthonormal(features)
    if not basis.size:
        return Profiles(basis, np.zeros(0))
    centred = features - features.mean(axis=0)
    design = centred @ basis.astype(features.dtype)
    signal, noise, strata = _entries(
        regress(tamed(values), features, basis, half, backend),
        regress_axes(tamed(scores), design, half),
        np.abs(pooled[np.triu_indices(len(pooled), 1)]),
        scores.shape[1],
    )
    spans = (design.T @ centred).astype(np.float64) / len(design)

    # A weak profile stands out sooner among few features, so the search widens in steps.
    axes, steps = np.zeros((len(spans), 0)), np.array([_step(kind) for kind in kinds])
    for step in np.unique(steps):
        within = spans[:, steps <= step]
        space = _orthogonal(within - axes @ (axes.T @ within)).astype(signal.dtype)
        axes = np.hstack(
            [axes, space @ _stronger_than_noise(signal @ space, noise @ space, strata)]
        )
    if not axes.size:
        return Profiles(basis[:, :0], np.zeros(0))

    # Along known axes it is plain which entries vary, and these place the axes more exactly.
    along, null = (each @ axes.astype(signal.dtype) for each in (signal, noise))
    weight = _weights(along, null, strata)[:, None].astype(signal.dtype)
    level = weight.sum()
    energy, turn = np.linalg.eigh(((weight * along).T @ along).astype(np.float64))
    kept = np.flatnonzero(energy > 1.05 * level)[::-1][:most]
    pull, energy = weight * (along @ turn[:, kept].astype(signal.dtype)), energy[kept] - level
    axes = (signal.T @ pull - level * axes @ turn[:, kept]) / energy
    variance = (pull**2).sum(axis=0) / energy**2
    shrunk = [_shrunk(*each, spans, kinds) for each in zip(axes.T, variance, strict=True)]
    directions = np.reshape([each[0] for each in shrunk], (len(kept), len(axes))).T
    return Profiles(basis @ directions, np.array([each[1] for each in shrunk]))


def _entries(
    by_pair: np.ndarray, by_axes: np.ndarray, strength: np.ndarray, n_axes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both kinds of entry's signal and noise, and their strata, in each of which noise has size 1."""
    first, second = np.triu_indices(n_axes)
    of_axes = np.where(first == second, 0, 1 + np.searchsorted([6, 12], second, side="right"))
    of_pairs = np.searchsorted(np.quantile(strength, STRATA), strength)
    strata = np.concatenate([of_pairs, len(STRATA) + 1 + of_axes])
    signal, noise = np.concatenate([by_pair, by_axes], axis=1)
    # Twenty imagined values steady a small stratum.
    energy = np.bincount(strata, (noise**2).sum(axis=1)) + 20
    count = np.bincount(strata) * noise.shape[1] + 20
    unit = np.sqrt(energy / count).astype(noise.dtype)[strata, None]
    return signal / unit, noise / unit, strata


def _step(kind: str) -> int:
    """Labels and niches are searched first, then the longest waves, then all."""
    return 0 if "space" not in kind else 1 if kind.endswith("0") or kind == "space 1" else 2


def _orthogonal(columns: np.ndarray) -> np.ndarray:
    left, size, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, size > 1e-3]


def _stronger_than_noise(signal: np.ndarray, noise: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The principal axes of the weighted signal that exceed the first one of the noise."""
    if not signal.size:
        return np.zeros((0, 0))
    weight = _weights(signal, noise, strata)[:, None].astype(signal.dtype)
    level = weight.sum()
    energy, axes = np.linalg.eigh(((weight * signal).T @ signal).astype(np.float64))
    # Among few features the noise's own first axis is too variable to go by alone.
    expected = (2 * np.sqrt(len(axes)) + 2) * np.sqrt((weight**2).sum()) + len(axes) * weight.max()
    edge = max(np.linalg.eigvalsh((weight * noise).T @ noise)[-1] - level, expected)
    return axes[:, energy - level > MARGIN * edge + 1e-9]


def _weights(signal: np.ndarray, noise: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each entry's share of signal: that of its stratum, or its own if it stands out alone."""
    n_entries, n_features = signal.shape
    found, null = (np.einsum("ek,ek->e", each, each, dtype=np.float64) for each in (signal, noise))
    total, count = np.bincount(strata, found), np.bincount(strata) * n_features
    shared = np.maximum(total - count - 1.5 * np.sqrt(2 * count), 0) / np.maximum(total, 1e-12)
    limit = max(special.chdtri(n_features, 0.01 / n_entries), null.max())
    return np.maximum(shared[strata], 1 - limit / np.maximum(found, limit))


def _shrunk(
    axis: np.ndarray, variance: float, spans: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, float]:
    """The posterior mean of a noisy unit ``axis``, and its squared error.

    Each kind of feature has its own prior variance, found by MacKay's updates, so a profile that
    the types explain takes up no noise from the waves.
    """
    codes = np.unique(kinds, return_inverse=True)[1]
    prior = 1 / np.maximum(np.bincount(codes, (spans**2).sum(axis=0)), 1e-12)
    for _ in range(ROUNDS):
        scaled = spans * prior[codes]
        covariance = scaled @ spans.T + (variance + 1e-9) * np.eye(len(axis))
        solved = np.linalg.solve(covariance, scaled)
        slopes, freedom = axis @ solved, (spans * solved).sum(axis=0)
        prior = np.bincount(codes, slopes**2) / (np.bincount(codes, freedom) + 1e-9)
    return spans @ slopes, min(variance * freedom.sum(), 1.0)
