"""The slopes of the products x_g x_h on the profiles: summed, shrunk, and checked on unseen cells."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jcoexp.cssn.moments import product_sums
from jcoexp.cssn.shrinkage import Noisy, mixture, shrink
from jcoexp.cssn.spectra import floored, unit_diagonal
from jcoexp.devices import Backend

SAMPLE_SHARES, IDENTITY_SHARES, FLOORS = (0, 0.25, 0.5, 0.75), (0, 0.1, 0.25), (1e-3, 0.1, 0.2, 0.4)


class Sums(NamedTuple):
    """Over some cells: Σ q x xᵀ, Σ q² x² x²ᵀ, Σ q² x² and Σ q qᵀ, for each column q."""

    second: np.ndarray
    fourth: np.ndarray
    squares: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, columns: np.ndarray, backend: Backend) -> "Sums":
        return cls(
            product_sums(values, columns, backend),
            product_sums(values**2, columns**2, backend),
            (columns**2).T @ values**2,
            columns.T.astype(np.float64) @ columns,
        )

    def add(self, other: "Sums") -> None:
        for own, more in zip(self, other, strict=True):
            own += more

    def of_genes(self, genes: np.ndarray) -> "Sums":
        square = np.s_[:, genes[:, None], genes]
        return Sums(self.second[square], self.fourth[square], self.squares[:, genes], self.gram)

    def slopes(self) -> Noisy:
        """The least-squares slopes of the products on the columns.

        Their variance is the observed one, or that of independent genes if this is larger: two
        sparse genes that never meet have products with almost none.
        """
        dtype, size = self.second.dtype, np.diagonal(self.gram)[:, None, None] + 1e-9
        value = np.tensordot(np.linalg.pinv(self.gram, 1e-6).astype(dtype), self.second, 1)
        size = size.astype(dtype)
        local = (self.squares[:, :, None] / size).astype(dtype)
        spread = np.maximum(self.fourth / size - value**2, local * local.mT)
        # A gene with no values has slopes of exactly zero, which must not count as precise ones.
        return Noisy(value, np.maximum(spread, 0.05) / size)


class Blend(NamedTuple):
    """The shares of the sample correlation and of the identity, and the least eigenvalue."""

    sample: float
    identity: float
    floor: float


def shrunk_slopes(
    overall: Sums, varying: Sums, rounds: int, backend: Backend
) -> tuple[Noisy, Noisy]:
    """The pooled correlation as it was seen; then it and the whitened slopes, shrunk."""
    seen, slopes = overall.slopes(), varying.slopes()
    slopes.value[0], slopes.variance[0] = seen.value[0], seen.variance[0]
    shrunk = shrink(slopes, overall.gram[0, 0], rounds, backend)
    if len(slopes.value) > 1:
        variances = Noisy(*(np.einsum("kgg->kg", part[1:]).copy() for part in slopes))
        everything = np.arange(variances.value.shape[1])
        centre = np.broadcast_to(variances.value.mean(axis=1, keepdims=True), variances.value.shape)
        diagonals = np.einsum("kgg->kg", shrunk.value[1:])
        diagonals[:] = mixture(variances, centre, None, everything, backend).value
    return seen, shrunk


def _mixed(shrunk: np.ndarray, sample: np.ndarray, share: float) -> np.ndarray:
    mixed = (1 - share) * shrunk + share * sample
    np.fill_diagonal(mixed, 1)
    return mixed


def blended(shrunk: np.ndarray, sample: np.ndarray, blend: Blend) -> np.ndarray:
    mixed = (1 - blend.identity) * _mixed(shrunk, sample, blend.sample)
    np.fill_diagonal(mixed, 1)
    return unit_diagonal(floored(mixed, blend.floor))


def best_blend(shrunk: np.ndarray, sample: np.ndarray, held: np.ndarray) -> Blend:
    """The blend of highest held-out likelihood; of those about as good, the one that does least.

    Shrinking pair by pair disturbs the smallest eigenvalues, which matter most to a likelihood.
    """
    blends, deviances = [], []
    for share in SAMPLE_SHARES:
        spread, axes = linalg.eigh(_mixed(shrunk, sample, share), driver="evd")
        squares = (held @ axes).astype(np.float64) ** 2
        for identity, floor in product(IDENTITY_SHARES, FLOORS):
            variances = np.maximum((1 - identity) * spread + identity, floor)
            blends.append(Blend(share, identity, floor))
            deviances.append(squares @ (1 / variances) + np.log(variances).sum())
    worse = np.array(deviances) - deviances[np.argmin(np.mean(deviances, axis=1))]
    return blends[np.argmax(worse.mean(axis=1) <= worse.std(axis=1) / np.sqrt(len(held)) + 1e-3)]


def trust_in(slopes: np.ndarray, held: Sums) -> np.ndarray:
    """The multiples of the slopes, from 0 to 1, that best predict the held-out products."""
    if not len(slopes):
        return np.zeros(0, slopes.dtype)
    flat, means = slopes.reshape(len(slopes), -1), held.gram[0, 1:] / held.gram[0, 0]
    sums = held.second.reshape(len(held.second), -1)
    target = np.einsum("kp,kp->k", flat, sums[1:]) - means * (flat @ sums[0])
    normal = (flat @ flat.T) * (held.gram[1:, 1:] - np.outer(means, held.gram[0, 1:]))
    # Each pair is counted twice, with a variance near 1. The prior on a multiple is N(0.9, 0.25²).
    precision = 2 / 0.25**2
    multiples = np.linalg.solve(normal + precision * np.eye(len(flat)), target + 0.9 * precision)
    return np.clip(multiples, 0, 1).astype(slopes.dtype)


def spread_of_new(values: np.ndarray, sizes: np.ndarray) -> float:
    """The factor v ≥ 1 by which heavy tails make a new cell's variance exceed a fitted one's.

    Each value is standardised again without its own cell, in a type of that many ``sizes``, and
    compared with a normal one. Slopes predict new cells best when divided by 2v − 1.
    """
    large = sizes >= 10
    squares, n = values[large] ** 2, sizes[large, None].astype(values.dtype)
    rest = (n - 1 - squares * n / (n - 1)) / (n - 2)
    # Where the other cells are constant, a new value would count as zero.
    apart = np.where(rest > 1e-3, squares * (n / (n - 1)) ** 2 / np.maximum(rest, 1e-3), 0)
    normal = squares * (n / (n - 1)) ** 2 * (n - 2) / (n - 4)
    return max(float(apart.sum() / (normal.sum() + 1e-9)), 1.0)
