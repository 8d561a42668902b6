"""Weighted gene co-expression network analysis (Zhang and Horvath, 2005)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from jcoexp.devices import compiled

SCALE_FREE = 0.85
"""The R² at which a network counts as scale-free."""
FALLBACK_POWER = {False: 6, True: 12}
"""The customary powers of unsigned and signed networks."""


def adjacency(correlation: np.ndarray, power: float, *, signed: bool = False) -> np.ndarray:
    """a = |r|^power, or ((1 + r) / 2)^power if signed; zero on the diagonal."""
    soft = np.abs((1 + correlation) / 2 if signed else correlation) ** power
    np.fill_diagonal(soft, 0)
    return soft


@compiled
def topological_overlap(adjacent: Float[ArrayLike, "genes genes"]) -> Float[Array, "genes genes"]:
    """ωᵢⱼ = (Σᵤ aᵢᵤ aᵤⱼ + aᵢⱼ) / (min(kᵢ, kⱼ) + 1 − aᵢⱼ) with kᵢ = Σᵤ aᵢᵤ; one on the diagonal."""
    a = jnp.asarray(adjacent)
    k = a.sum(axis=1)
    overlap = (a @ a + a) / (jnp.minimum(k[:, None], k[None, :]) + 1 - a)
    return jnp.fill_diagonal(overlap, 1, inplace=False)


def soft_power(correlation: np.ndarray, *, signed: bool) -> int:
    """The lowest power up to 20 at which log frequency falls linearly with log connectivity."""
    base = soft = adjacency(correlation, 1, signed=signed)
    for power in range(1, 21):
        frequency, edges = np.histogram(soft.sum(axis=1, dtype=np.float64), 10)
        seen, centres = frequency > 0, (edges[1:] + edges[:-1]) / 2
        if seen.sum() > 2 and np.ptp(frequency[seen]):
            fit = np.corrcoef(np.log(centres[seen]), np.log(frequency[seen]))[0, 1]
            if fit < -np.sqrt(SCALE_FREE):
                return power
        soft = soft * base
    return FALLBACK_POWER[signed]


def tree_modules(similarity: np.ndarray, n_modules: int | None, least_size: int) -> np.ndarray:
    """Branches of the average-linkage tree with at least ``least_size`` genes; −1 for the rest.

    The tree is cut at the greatest height that gives ``n_modules`` such branches, or as many as
    any height gives.
    """
    n_genes = len(similarity)
    distance = 1 - squareform(np.asarray(similarity, np.float64), checks=False)
    tree = hierarchy.linkage(np.maximum(distance, 0), "average")
    large = np.append(np.ones(n_genes), tree[:, 3]) >= least_size
    gained = large[n_genes:].astype(int) - large[tree[:, :2].astype(int)].sum(axis=1)
    count = large[:n_genes].sum() + np.cumsum(gained)
    merges = np.flatnonzero(count >= min(n_modules or n_genes, count.max()))[-1] + 1
    branch = hierarchy.cut_tree(tree, n_genes - merges)[:, 0]
    sizes = np.bincount(branch)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes >= least_size, rank, -1)[branch]
