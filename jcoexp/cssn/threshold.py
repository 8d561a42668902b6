"""The threshold of the adaptive method, from the share of its edges that would be false."""

import numpy as np
from scipy import special

from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.cssn.priors import Tissue
from jcoexp.pairs import pair_index

LEAST_THRESHOLD, NEGLIGIBLE = 0.05, 0.025
"""With many cells any correlation is significant, so there are floors: on an edge, and on a true one."""
THRESHOLDS = np.linspace(LEAST_THRESHOLD, 0.995, 190)
ERRORS = np.geomspace(1e-3, 2, 100)


def threshold_at(
    fdr: float, networks: FactoredNetworks, genes: np.ndarray, tissue: Tissue
) -> float:
    """The lowest threshold at which no more than ``fdr`` of the edges are expected to be false.

    An edge is false if its true correlation is negligible or of the other sign. Their number is the
    largest of three estimates: the sum of the edges' posterior chances of being false, the number
    that errors alone would make where the truth is zero (Storey, 2002), and that of `_attached`.
    They are made on the pairs of a sample of ``genes``.
    """
    first, second = (genes[each] for each in np.triu_indices(len(genes), 1))
    cells = tissue.order[: int(np.clip(2**19 // len(first), 16, 2048))]
    values, share = tissue.standardized(cells), 1 / (networks.prior_strength[cells, None] + 1)

    def posterior(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        components = networks.components[:, pair_index(left, right, networks.shape[1])]
        own = values[:, left] * values[:, right]
        return (1 - share) * (networks.weights[cells] @ components) + share * own

    everything = np.arange(networks.shape[1])
    scale = 1 / np.sqrt(posterior(everything, everything) + 1e-30)
    size = np.abs(posterior(first, second) * scale[:, first] * scale[:, second])
    if not (size > LEAST_THRESHOLD).any():
        return LEAST_THRESHOLD
    index = pair_index(first, second, networks.shape[1])
    error = np.sqrt(networks.prior_error(cells, index) + share**2)
    shrunk = networks.errors is not None
    attached = _attached(size, first, second, len(tissue.order)) * shrunk
    fits = _false_share(size, error, attached, shrunk) <= fdr
    return round(float(THRESHOLDS[np.argmax(fits) if fits.any() else -1]), 3)


def _attached(size: np.ndarray, first: np.ndarray, second: np.ndarray, n_cells: int) -> np.ndarray:
    """At each of `THRESHOLDS`, the edges of all cells that chance makes between genes and modules.

    An unrelated gene's one chance correlation with a module of correlation ρ shows in all its pairs
    with the members. That share of their error, about 2 ρ, passes for structure and is not shrunk.
    """
    typical, strongest = size.mean(axis=0), np.zeros(max(first.max(), second.max()) + 1)
    np.maximum.at(strongest, np.r_[first, second], np.tile(typical, 2))
    share = np.clip(2 * np.maximum(strongest[first], strongest[second]), 1e-6, 1)
    error = np.sqrt(share / n_cells)
    return len(size) * _by_chance(np.histogram(error[typical < 2 * error], ERRORS)[0])


def _by_chance(zeros: np.ndarray) -> np.ndarray:
    """How many true zeros pass each threshold, from their numbers at each of `ERRORS`."""
    return (zeros * 2 * special.ndtr(-THRESHOLDS[:, None] / ERRORS[1:])).sum(axis=1)


def _false_share(
    size: np.ndarray, error: np.ndarray, attached: np.ndarray, shrunk: bool
) -> np.ndarray:
    """At each of `THRESHOLDS`, from cells × pairs absolute correlations and their errors."""
    edges, bins = size > LEAST_THRESHOLD, np.append(THRESHOLDS, np.inf)
    # One threshold serves all pairs, so a few very uncertain ones must not set it for the rest.
    error = np.minimum(error, np.median(error[edges]))

    def from_the_top(counts: np.ndarray) -> np.ndarray:
        return counts[::-1].cumsum(axis=0)[::-1]

    chances = special.ndtr((NEGLIGIBLE - size[edges]) / error[edges])
    called = from_the_top(np.histogram(size[edges], bins)[0])
    doubted = from_the_top(np.histogram(size[edges], bins, weights=chances)[0])

    # 68% of the zeros lie within one error. A shrunk pair that is an edge in no cell makes none.
    highest = size.max(axis=0) if shrunk else np.ones(size.shape[1])
    zeros = (size < error) & (highest > LEAST_THRESHOLD)
    counts = np.histogram2d(highest[zeros.nonzero()[1]], error[zeros], (bins, ERRORS))[0] / 0.68
    false = np.max([doubted, _by_chance(from_the_top(counts)), attached], axis=0)
    return false / np.maximum(called, 1)
