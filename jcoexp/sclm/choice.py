"""The published choice of modules: k-means on z, with their number by BIC."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jcoexp.options import FitOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.driver import fit
from jcoexp.sclm.kmeans import cluster, whitened
from jcoexp.sclm.result import Fit

CLEARLY_BETTER = 0.1


class Choice(NamedTuple):
    """The chosen fit and modules, and the evidence: a column a quantity, a row a candidate."""

    fit: Fit
    modules: np.ndarray
    evidence: dict[str, np.ndarray]


def choose_modules(
    counts: Counts, candidates: Sequence[int], options: FitOptions, **given: Any
) -> Choice:
    """Fit each number of modules in increasing order, and keep the one of lowest BIC.

    As in the paper, that number is also the latent dimension. Once a fit leaves a
    dimension unused, larger candidates are the same model and are not fitted. They tie on BIC,
    and the smallest wins unless another has a clearly higher mean silhouette. ``given`` is passed to `fit`.
    """
    candidates, options = sorted(candidates), options.replace(method="paper")
    fits: dict[int, Fit] = {}
    for size in counts.backend.progress(candidates, len(candidates), "Candidates"):
        fits[size] = fit(counts, size, options, width=candidates[-1], **given)
        if not fits[size].used.all():
            break
    last = max(fits)
    by_size = [fits.get(size, fits[last]) for size in candidates]
    bic, used = np.array([(each.bic, each.used.sum()) for each in by_size]).T
    tied = np.flatnonzero(used == used[bic.argmin()])

    labels = {k: cluster(np.asarray(by_size[k].z), candidates[k], options.seed) for k in tied}
    silhouette = np.full(len(candidates), np.nan)
    if len(tied) > 1:
        silhouette[tied] = [_silhouette(np.asarray(by_size[k].z), labels[k]) for k in tied]
    separation = np.nan_to_num(silhouette[tied])
    best = tied[separation >= separation.max() - CLEARLY_BETTER][0]
    evidence = {
        "n_modules": np.array(candidates),
        "bic": bic,
        "dimensions_used": used.astype(int),
        "silhouette": silhouette,
    }
    return Choice(by_size[best], labels[best], evidence)


def _silhouette(z: np.ndarray, labels: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score  # slow to load, and seldom needed

    return float(silhouette_score(whitened(z), labels)) if labels.max() else 0.0
