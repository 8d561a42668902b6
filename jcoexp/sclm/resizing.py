"""A given number of modules, from those that were found."""

from dataclasses import replace

import numpy as np

from jcoexp.sclm.cores import Cores, directions
from jcoexp.sclm.partition import SMALLEST, members

ALIKE = 0.5
"""Two modules are merged if their activities correlate more. Otherwise the weakest is dropped."""


def resized(cores: Cores, correlation: np.ndarray, n_modules: int) -> Cores:
    """``n_modules`` cores, or as many as their genes can be divided into."""
    while len(cores.cut) > n_modules:
        cores = _one_fewer(cores, correlation)
    while len(cores.cut) < n_modules and (cores.sizes >= 2 * SMALLEST).any():
        cores = _one_more(cores, correlation)
    return cores


def _one_fewer(cores: Cores, correlation: np.ndarray) -> Cores:
    alike = np.triu(directions(correlation, cores.labels), 1)
    if alike.max() > ALIKE:
        kept, gone = np.unravel_index(alike.argmax(), alike.shape)
        cores = replace(cores, labels=np.where(cores.labels == gone, kept, cores.labels))
    else:
        member = members(cores.labels)
        gone = (member * (correlation @ member)).sum(axis=0).argmin()
    return cores.keeping(np.arange(len(cores.cut)) != gone)


def _one_more(cores: Cores, correlation: np.ndarray) -> Cores:
    """Divide the module that has the strongest second axis, along that axis."""

    def second_axis(module: int) -> tuple[float, np.ndarray]:
        genes = np.flatnonzero(cores.labels == module)
        variances, axes = np.linalg.eigh(correlation[np.ix_(genes, genes)])
        size = np.clip((axes[:, -2] < 0).sum(), SMALLEST, len(genes) - SMALLEST)
        return variances[-2], genes[np.argsort(axes[:, -2])[:size]]

    divisible = np.flatnonzero(cores.sizes >= 2 * SMALLEST).tolist()
    leaving = max(map(second_axis, divisible), key=lambda found: found[0])[1]
    labels, source = cores.labels.copy(), [*range(len(cores.cut)), cores.labels[leaving[0]]]
    labels[leaving] = len(cores.cut)
    return replace(cores, labels=labels, cut=cores.cut[source], later=cores.later[source])
