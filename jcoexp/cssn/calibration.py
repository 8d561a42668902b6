"""The settings that the adaptive method takes from the data: ν, the threshold and m_info."""

from dataclasses import replace

import numpy as np
from scipy import special

from jcoexp.cssn import features, profiles
from jcoexp.cssn.moments import group_means, group_sums
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.cssn.priors import Tissue
from jcoexp.cssn.residuals import own_parts
from jcoexp.cssn.spectra import Whitening
from jcoexp.devices import processes, read_rows
from jcoexp.pairs import from_triangle, pair_index

LEAST_THRESHOLD, NEGLIGIBLE = 0.05, 0.025
"""With many cells any correlation is significant, so there are floors: on an edge, and on a true one."""
THRESHOLDS = np.linspace(LEAST_THRESHOLD, 0.995, 190)
ERRORS = np.geomspace(1e-3, 2, 100)
LEAST_OWN_SHARE = 1e-6
SIZES = (70.0, 35.0, 140.0, 15.0, 280.0)
"""The values of m_info to choose from; the first wins unless another is clearly better."""


def _even_genes(networks: FactoredNetworks, most: int) -> np.ndarray:
    """At most ``most`` genes, evenly spread over the order of their connectivity."""
    mean = from_triangle(networks.components.mean(axis=0))
    ranked = np.argsort(np.einsum("gh,gh->g", mean, mean, dtype=np.float64), kind="stable")
    return ranked[:: -(-len(ranked) // most)]


def with_learned_strength(networks: FactoredNetworks, tissue: Tissue) -> FactoredNetworks:
    """Set ν so that a cell's posterior best predicts the products of its nearest neighbour.

    The share of a cell's own products is the slope of its neighbour's departures from the prior
    on its own, less that of a random cell and three standard errors.
    It is at most 1 / G, which makes ν at least 2G.
    """
    genes = _even_genes(networks, 256)
    cells = tissue.order[: 2**16 // max(len(genes), 32)]
    others = tissue.neighbourhoods.nearest(cells, tissue.order)
    cells, others = cells[others >= 0], others[others >= 0]
    share = 0.0
    if len(cells) >= 30:
        own, near = (
            profiles.tamed(tissue.standardized(each)[:, genes]) for each in (cells, others)
        )
        index = pair_index(genes[:, None], genes, networks.shape[1])
        components = networks.components[:, index] * ~np.eye(len(genes), dtype=bool)
        ours, theirs = (own, networks.weights[cells]), (near, networks.weights[others])
        random = np.roll(near, 1, axis=0), np.roll(theirs[1], 1, axis=0)
        gain = _agreement(ours, theirs, components) - _agreement(ours, random, components)
        spread = np.mean((own**2).sum(axis=1) ** 2 - (own**4).sum(axis=1)) + 1e-9
        share = (gain.mean() - 3 * gain.std() / np.sqrt(len(cells) / 2)) / spread
    share = np.clip(float(share), LEAST_OWN_SHARE, 1 / networks.shape[1])
    return replace(networks, prior_strength=np.full(networks.shape[0], 1 / share - 1))


def _agreement(
    first: tuple[np.ndarray, np.ndarray],
    second: tuple[np.ndarray, np.ndarray],
    components: np.ndarray,
) -> np.ndarray:
    """The inner product of two cells' departures from their priors, given values and weights."""
    # Neighbours may share their means, which is no evidence about their covariance.
    shared = first[0] * second[0]
    shared -= shared.mean(axis=0)
    agreement = shared.sum(axis=1) ** 2 - (shared**2).sum(axis=1)
    for values, weights in ((first[0], second[1]), (second[0], first[1])):
        agreement -= (np.einsum("kcg,cg->ck", values @ components, values) * weights).sum(axis=1)
    flat = components.reshape(len(components), -1)
    return agreement + ((first[1] @ (flat @ flat.T)) * second[1]).sum(axis=1)


def without_constant_genes(networks: FactoredNetworks, tissue: Tissue) -> FactoredNetworks:
    """Give a gene no edges in a type where it is constant, or in its cells of a slice that lack it.

    A group of very few cells cannot tell.
    """
    expression, deviation = tissue.expression, tissue.standardizer.deviation
    group, observed = expression.groups, expression.observed
    sizes, types = np.bincount(group, observed), np.zeros(group.max() + 1, int)
    types[group] = tissue.types
    few = np.bincount(types, sizes) < features.FEWEST_IN_TYPE
    expressed = ((deviation > 0) | few[:, None])[types]

    def detections(cells: slice) -> np.ndarray:
        block = read_rows(expression.values, cells) != 0
        return group_sums(block.astype(np.float32), group[cells], len(sizes), observed[cells])

    if len(sizes) > len(deviation):
        seen = processes.summed(sum(tissue.backend.map(detections, own_parts(expression.values))))
        expressed &= (seen > 0) | (sizes < features.FEWEST_IN_TYPE)[:, None]
    return replace(networks, expressed=None if expressed.all() else expressed)


def threshold_at(fdr: float, networks: FactoredNetworks, tissue: Tissue) -> float:
    """The lowest threshold at which no more than ``fdr`` of the edges are expected to be false.

    An edge is false if its true correlation is negligible or of the other sign. Their number is the
    largest of three estimates: the sum of the edges' posterior chances of being false, the number
    that errors alone would make where the truth is zero (Storey, 2002), and that of `_attached`.
    """
    genes = _even_genes(networks, 256)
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


def best_of(candidates: list[Neighbourhoods], tissue: Tissue) -> Neighbourhoods:
    """The candidate whose proportions of types, beyond a cell's own type, best predict products.

    Slopes from one half of the cells are scored on the other half, for the products of the
    leading principal components.
    """
    cells = tissue.order[: min(2**14, 2**24 // tissue.expression.values.shape[1])]
    values, types = tissue.standardized(cells), tissue.types[cells]
    axes = Whitening.of(values.T @ values / len(cells), len(cells))
    scores = profiles.tamed(values @ (axes.axes * axes.factors)[:, :16])
    gains = []
    for candidate in candidates:
        composition = candidate.composition(tissue.types, tissue.backend)
        shares = features.niches(composition, cells).of(cells)
        shares -= group_means(shares, types)
        design = shares @ features.orthonormal(shares)
        if not design.size:
            return candidates[0]
        both, apart = profiles.regress_axes(scores, design, np.arange(len(cells)) % 2 == 0)
        gains.append((both**2 - apart**2).sum(axis=1))
    better = np.array(gains) - gains[0]
    return candidates[np.argmax(better.sum(axis=1) - np.sqrt((better**2).sum(axis=1)))]
