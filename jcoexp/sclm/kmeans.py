"""Modules by k-means on z."""

import numpy as np
from scipy.cluster.vq import ClusterError, kmeans2

from jcoexp.errors import InputError

STARTS = 50
ITERATIONS = 15
REWEIGHTINGS = 2


def cluster(z: np.ndarray, n_modules: int, seed: int = 0) -> np.ndarray:
    """Each gene's cluster. The largest is 0, and so on by size, then by first gene.

    The likelihood fixes z only up to a linear map, so z is whitened first. Each dimension is
    then weighted by the variance that the clusters explain in it (Witten and Tibshirani, 2010).
    Without that, a dimension that no cluster follows, as abundance often is, ties with those
    that they do, and the seed decides between a right and a wrong partition.
    """
    points, generator = whitened(z), np.random.default_rng(seed)
    found = []
    for _ in range(STARTS):
        try:
            found.append(_one_start(points, n_modules, generator))
        except ClusterError:  # a cluster lost all its genes
            continue
    if not found:
        raise InputError(f"k-means cannot fill {n_modules} modules. Pass fewer.")
    return by_size(max(found, key=lambda labels: np.linalg.norm(_between(points, labels))))


def whitened(z: np.ndarray) -> np.ndarray:
    """The dimensions that vary, each less its regression on the earlier ones, with variance 1."""
    varying = z[:, np.ptp(z, axis=0) > 0]
    return np.linalg.qr(varying - varying.mean(axis=0))[0] * np.sqrt(len(z))


def by_size(labels: np.ndarray) -> np.ndarray:
    """Number clusters from 0 by falling size, then by first member."""
    _, first, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def _one_start(points: np.ndarray, n_modules: int, generator: np.random.Generator) -> np.ndarray:
    labels = kmeans2(points, n_modules, ITERATIONS, minit="++", missing="raise", rng=generator)[1]
    for _ in range(REWEIGHTINGS):
        weighted = points * np.sqrt(_between(points, labels))
        centres = _centres(weighted, labels)
        labels = kmeans2(weighted, centres, ITERATIONS, minit="matrix", missing="raise")[1]
    return labels


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    member = labels == np.arange(labels.max() + 1)[:, None]
    return member @ points / member.sum(axis=1, keepdims=True)


def _between(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The variance of each dimension that lies between the clusters."""
    return np.bincount(labels) @ _centres(points, labels) ** 2 / len(points)
