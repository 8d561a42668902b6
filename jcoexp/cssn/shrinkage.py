"""Empirical-Bayes shrinkage of noisy genes × genes slopes, the first of which is the pooled one.

A pair's slopes are all zero, or else normal around what the pair's shared neighbours suggest, at
one of several scales. The chance of each case is fitted over all pairs, as a function of how
alike the two genes' other edges are.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

from jcoexp.devices import Backend, spans
from jcoexp.pairs.squares import by_connectivity

SCALES = np.array([0.1, 0.5, 2, 8, 32, 128, 1024], np.float32)
"""Prior variances, as multiples of the mean one."""
KNOTS = (0, 0.4, 0.65, 0.8, 0.9, 0.96, 1)
"""The quantiles of likeness at which the chances are fitted."""
MULTIPLE = 0.5
"""The prior deviation of a path's multiple. In a clique about ½ is exact; more only fits noise."""
ITERATIONS = 30
PAIRS_A_BLOCK, MOST_FITTED = 2**14, 2**15
NULL_PAIRS = 2.0
"""Imagined pairs without an edge at each knot, so that a few noisy pairs are not taken for edges."""


class Noisy(NamedTuple):
    """Estimates, and the variances of their errors."""

    value: np.ndarray
    variance: np.ndarray


def shrink(slopes: Noisy, n_cells: float, rounds: int, backend: Backend) -> Noisy:
    """The posterior of ``slopes × genes × genes``, with zeros on the diagonal.

    Each of the ``rounds`` takes its prior means from the networks of the round before.
    """
    n_genes, seen = slopes.value.shape[-1], Noisy(*map(_pairs, slopes))
    rank = np.argsort(by_connectivity(slopes.value[0])[::-1])  # for an even sample of pairs
    rank %= (stride := -(-seen.value.shape[1] // MOST_FITTED))
    fitted = np.flatnonzero(_pairs([rank[:, None] == -rank % stride]))

    posterior = mixture(seen, np.zeros_like(seen.value), None, fitted, backend)
    # With more genes than cells, the paths between two genes rebuild the pair's own noise.
    for _ in range(rounds if 3 < n_genes <= n_cells else 0):
        networks = _squares(posterior.value)
        # By Tweedie's formula, this is how much of an error in the data reaches the estimate.
        passed = _squares(
            np.minimum(posterior.variance / seen.variance, 1) / np.float32(np.sqrt(n_cells))
        )
        centre = _suggested(networks, passed, slopes.value, seen)
        posterior = mixture(seen, centre, _pairs([_likeness(networks)])[0], fitted, backend)
    # In a module of correlation ρ, a share of about 2ρ of a pair's error is common to its neighbours. That
    # passes for structure, and is in the estimate without being in the mixture's variance. The
    # factor is 3 because whitening has made the slopes smaller than ρ.
    common = np.minimum(3 * np.linalg.norm(posterior.value, axis=0), 1) * seen.variance
    return Noisy(_squares(posterior.value), _squares(posterior.variance + common))


def _pairs(squares: Iterable[np.ndarray]) -> np.ndarray:
    """The entries above the diagonal of each square."""
    return np.array([squareform(square, checks=False) for square in squares])


def _squares(pairs: np.ndarray) -> np.ndarray:
    return np.array([squareform(each) for each in pairs])


def _suggested(
    networks: np.ndarray, passed: np.ndarray, raw: np.ndarray, seen: Noisy
) -> np.ndarray:
    """Each slope as predicted by the paths of two and three edges between the pair's genes.

    The prediction must share no noise with the slope. So no path uses the pair's own edge, and
    the part of x_g x_a · x_a x_h that comes from one cell is taken out.
    """
    degree = np.sqrt(np.abs(networks[0]).sum(axis=1) + 0.3)
    walk, passed_walk = (each[0] / degree[:, None] / degree for each in (networks, passed))
    centres = np.empty_like(seen.value)
    for number, (network, value, variance) in enumerate(zip(networks, *seen, strict=True)):
        echo = raw[number] * (passed_walk @ passed[number])
        np.fill_diagonal(echo, 0)
        two = walk @ network
        returning = np.diagonal(two).copy()
        np.fill_diagonal(two, 0)
        three = (two - 2 * echo) @ walk - walk * returning + walk**2 * network
        own = network @ network.T
        if number == 0:
            own -= raw[0] * (passed[0] @ passed[0].T)
        paths = _pairs(p + p.T for p in (two - echo, three, own))
        scaled = paths / variance
        normal, target = (scaled @ paths.T).astype(np.float64), scaled @ value
        multiples = np.linalg.solve(
            normal * (1 + 1e-4 * np.eye(3)) + np.eye(3) / MULTIPLE**2, target
        )
        # Positive-part James–Stein: a fit no better than noise suggests nothing.
        trust = max(1 - 2 * len(paths) / (multiples @ target + 1e-30), 0)
        centres[number] = (trust * multiples).astype(paths.dtype) @ paths
    return centres


def _likeness(networks: np.ndarray) -> np.ndarray:
    """The cosine between two genes' strengths of edges to all other genes."""
    energy = np.einsum("kgh,kgh->gh", networks, networks)
    strength, total = np.sqrt(energy), energy.sum(axis=1, keepdims=True)
    others = np.sqrt(np.maximum(total - energy, 1e-4 * total) + 1e-12)
    return strength @ strength.T / (others * others.T)


def mixture(
    seen: Noisy,
    centre: np.ndarray,
    likeness: np.ndarray | None,
    fitted: np.ndarray,
    backend: Backend,
) -> Noisy:
    """The posterior of ``slopes × pairs``, under the mixture that fits the ``fitted`` pairs."""
    value, variance = seen
    excess = np.mean((value - centre) ** 2 / variance, axis=1, keepdims=True) - 1
    typical = np.maximum(excess, 0.02) / np.mean(1 / variance, axis=1, keepdims=True)
    priors = SCALES[:, None, None] * typical
    knots = None if likeness is None else np.quantile(likeness[fitted], KNOTS)

    def evidence(pairs: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Cases × pairs likelihoods, and knots × pairs weights."""
        own, noise = value[:, pairs], variance[:, pairs]
        apart = (own - centre[:, pairs]) ** 2
        deviance = [(own**2 / noise).sum(axis=0)]
        deviance += [(apart / (noise + p) + np.log(1 + p / noise)).sum(axis=0) for p in priors]
        # Below e⁻⁴⁰ nothing changes, except that subnormal numbers slow the arithmetic.
        likelihood = np.exp(np.maximum((np.min(deviance, axis=0) - deviance) / 2, -40))
        if likeness is None or knots is None:
            return likelihood, np.ones((1, own.shape[1]), own.dtype)
        near = [np.interp(likeness[pairs], knots, hat) for hat in np.eye(len(knots))]
        return likelihood, np.array(near, own.dtype)

    likelihood, near = evidence(fitted)
    chances = np.ones((len(likelihood), len(near)), value.dtype) / len(likelihood)
    for _ in range(ITERATIONS):
        chances *= (likelihood / np.einsum("cp,cp->p", chances @ near, likelihood)) @ near.T
        chances[0] += NULL_PAIRS
        chances = (chances + 1e-6) / chances.sum(axis=0)

    posterior = Noisy(np.empty_like(value), np.empty_like(value))

    def work(pairs: slice) -> None:
        likelihood, near = evidence(pairs)
        chance = (chances @ near) * likelihood
        chance /= chance.sum(axis=0)
        noise, middle = variance[:, pairs], centre[:, pairs]
        apart, present = value[:, pairs] - middle, 1 - chance[0]
        gain, square = np.zeros_like(noise), np.zeros_like(noise)
        for share, prior in zip(chance[1:], priors, strict=True):
            own = prior / (prior + noise)
            gain += share * own
            square += share * own**2
        mean = present * middle + gain * apart
        second = present * middle**2 + apart * (2 * gain * middle + square * apart) + gain * noise
        posterior.value[:, pairs] = mean
        posterior.variance[:, pairs] = np.maximum(second - mean**2, 0)

    backend.each(work, spans(value.shape[1], PAIRS_A_BLOCK))
    return posterior
