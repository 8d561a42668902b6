"""The settings that the adaptive method takes from the data: ν, silent genes and m_info."""

from dataclasses import replace

import numpy as np

from jcoexp.cssn import features, profiles
from jcoexp.cssn.moments import group_means, group_sums
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.cssn.priors import Tissue
from jcoexp.cssn.residuals import own_parts
from jcoexp.cssn.spectra import Whitening
from jcoexp.devices import processes, read_rows
from jcoexp.pairs import from_triangle, pair_index
from jcoexp.pairs.squares import by_connectivity

MOST_GENES, LEAST_OWN_SHARE = 256, 1e-6
SIZES = (70.0, 35.0, 140.0, 15.0, 280.0)
"""The values of m_info to choose from; the first wins unless another is clearly better."""


def even_genes(networks: FactoredNetworks) -> np.ndarray:
    """A sample of the genes, evenly spread over the order of their connectivity."""
    ranked = by_connectivity(from_triangle(networks.components.mean(axis=0)))[::-1]
    return ranked[:: -(-len(ranked) // MOST_GENES)]


def with_learned_strength(
    networks: FactoredNetworks, genes: np.ndarray, tissue: Tissue
) -> FactoredNetworks:
    """Set ν so that a cell's posterior best predicts the products of its nearest neighbour.

    The share of a cell's own products is the slope of its neighbour's departures from the prior
    on its own, less that of a random cell and three standard errors.
    It is at most 1 / G, which makes ν at least 2G.
    """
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
