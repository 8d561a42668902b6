"""Indices of a clustering of genes. A label that is missing or −1 is a gene in no module."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from jcoexp.errors import InputError
from jcoexp.metrics.direction import metric


@metric(higher_is_better=True)
def ari(truth: Any, labels: Any) -> float:
    """The adjusted Rand index, with "in no module" as one class."""
    from sklearn.metrics import adjusted_rand_score  # slow to load

    return float(adjusted_rand_score(label_codes(truth), label_codes(labels)))


def gene_points(correlation: np.ndarray) -> np.ndarray:
    """A point for each gene, as far from the others as its standardised values are from theirs."""
    variances, axes = np.linalg.eigh(np.asarray(correlation, np.float64))
    return axes * np.sqrt(np.maximum(variances, 0))


@metric(higher_is_better=True)
def calinski_harabasz(points: np.ndarray, labels: Any) -> float:
    """The variance between modules over that within them. Genes in none are left out."""
    from sklearn.metrics import calinski_harabasz_score

    return float(calinski_harabasz_score(*_assigned(points, labels)))


@metric(higher_is_better=False)
def davies_bouldin(points: np.ndarray, labels: Any) -> float:
    """The mean similarity of each module to its nearest. Genes in none are left out."""
    from sklearn.metrics import davies_bouldin_score

    return float(davies_bouldin_score(*_assigned(points, labels)))


@metric(higher_is_better=True)
def dunn(points: np.ndarray, labels: Any) -> float:
    """The least distance between modules over the greatest within one. Genes in none are left out."""
    points, codes = _assigned(points, labels)
    distance, together = pdist(points), squareform(codes[:, None] == codes, checks=False)
    return float(distance[~together].min() / distance[together].max())


def label_codes(labels: Any) -> np.ndarray:
    import pandas as pd

    labels = pd.Series(np.asarray(labels, object))
    return pd.factorize(labels.mask(labels.isin([-1])))[0]


def _assigned(points: np.ndarray, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    codes = label_codes(labels)
    n_modules, inside = codes.max() + 1, codes >= 0
    if not 2 <= n_modules < inside.sum():
        raise InputError(
            f"A cluster index needs two modules or more, and more genes than modules; there are "
            f"{n_modules} of {inside.sum()} genes."
        )
    return np.asarray(points)[inside], codes[inside]
