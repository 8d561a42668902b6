"""Modules by k-means on z, and their number by BIC."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jcoexp.options import FitOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.em import Fit, fit

KMEANS_STARTS = 100


class Choice(NamedTuple):
    """The chosen fit and modules, and the evidence: a column a quantity, a row a candidate."""

    fit: Fit
    modules: np.ndarray
    evidence: dict[str, np.ndarray]


def cluster(z: np.ndarray, n_modules: int, seed: int = 0) -> np.ndarray:
    """Each gene's k-means cluster. The largest is 0, and so on by size, then by first gene."""
    from sklearn.cluster import KMeans  # slow to load, and absent from accelerator images

    labels = KMeans(n_modules, n_init=KMEANS_STARTS, random_state=seed).fit_predict(z)
    _, first, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def choose_modules(
    counts: Counts, candidates: Sequence[int], options: FitOptions, **given: Any
) -> Choice:
    """Fit each number of modules in increasing order, and keep the one of lowest BIC.

    As in the paper, that number is also the latent dimension. Once the penalty leaves a
    dimension unused, larger candidates are the same model and are not fitted. They tie on BIC,
    and the mean silhouette of their modules decides among them. ``given`` is passed to `fit`.
    """
    candidates = sorted(candidates)
    fits: dict[int, Fit] = {}
    for size in counts.backend.progress(candidates, len(candidates), "Candidates"):
        fits[size] = fit(counts, size, options, width=candidates[-1], **given)
        if not fits[size].used.all():
            break
    last = max(fits)
    by_size = [fits.get(size, fits[last]) for size in candidates]
    bic, used = np.array([(each.bic, each.used.sum()) for each in by_size]).T
    tied = np.flatnonzero(used == used[bic.argmin()])

    labels = {k: cluster(by_size[k].z, candidates[k], options.seed) for k in tied}
    silhouette = np.full(len(candidates), np.nan)
    if len(tied) > 1:
        silhouette[tied] = [_silhouette(by_size[k].z, labels[k]) for k in tied]
    best = tied[np.nan_to_num(silhouette[tied]).argmax()]
    evidence = {
        "n_modules": np.array(candidates),
        "bic": bic,
        "dimensions_used": used.astype(int),
        "silhouette": silhouette,
    }
    return Choice(by_size[best], labels[best], evidence)


def _silhouette(z: np.ndarray, labels: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score

    return float(silhouette_score(z, labels)) if labels.max() else 0.0
