"""Programs: the dimensions of the default fit, as log fold changes and their usage in each cell."""

from typing import NamedTuple

import numpy as np

from jcoexp.sclm.model import Parameters
from jcoexp.sclm.residuals import Residuals, groups
from jcoexp.sclm.result import Fit
from jcoexp.sclm.spectrum import Spectrum

BATCH_VARIANCE = 0.05
"""Of a gene's log mean between datasets. It keeps a few abundant genes from setting a shift."""


class FittedPrograms(NamedTuple):
    """What a fit's z and β need to be read as programs."""

    unit: np.ndarray
    """Each program's β in a typical cell that uses it, Σ |β|³ / Σ β². There its usage is 1."""
    usage: np.ndarray
    """Cells × programs."""
    baseline: np.ndarray
    """Each gene's log mean count where no program is used."""
    support: np.ndarray
    """Programs × batches: its share of the genes' correlation there, over that in all datasets."""


def count_programs(found: Spectrum, n_cells: float) -> int:
    """The eigenvalues above the reach of the noise that the earlier programs leave in each gene.

    This is deflated parallel analysis (Dobriban and Owen, 2019).
    """

    def edge(variances: np.ndarray) -> float:
        t = variances.max() * (1 + np.geomspace(1e-3, 1e3, 200))[:, None]
        return float((t[:, 0] + (variances * t / (t - variances)).sum(axis=1) / n_cells).min())

    signal = np.maximum(found.eigenvalues - found.noise, 0)
    share = edge(np.maximum(1 - found.axes**2 @ signal, 1e-3)) / edge(np.ones(len(found.axes)))
    return int((found.eigenvalues > share * found.noise).sum())


def describe_programs(fit: Fit, batch: np.ndarray, residuals: Residuals) -> FittedPrograms:
    """``residuals`` may be those of a sample of the cells."""
    levels = dataset_levels(fit.parameters, batch)
    baseline = np.log(np.average(np.exp(levels), axis=0, weights=np.bincount(batch)))
    z = np.asarray(fit.z)
    beta = with_dataset_shifts(fit.parameters, z, batch, baseline)
    unit = (np.abs(beta) ** 3).sum(axis=0) / ((beta**2).sum(axis=0) + 1e-30)
    unit = np.where(unit > 0, unit, 1)
    return FittedPrograms(unit, beta / unit, baseline, support(z, residuals, len(levels)))


def dataset_levels(parameters: Parameters, batch: np.ndarray) -> np.ndarray:
    """Batches × genes: the log mean count at β = 0, in a cell of average depth."""
    depth = np.bincount(batch, np.exp(np.asarray(parameters.alpha, float))) / np.bincount(batch)
    return np.asarray(parameters.intercept, float) + np.log(depth)[:, None]


def with_dataset_shifts(
    parameters: Parameters, z: np.ndarray, batch: np.ndarray, baseline: np.ndarray
) -> np.ndarray:
    """β, plus the part of each dataset's departure from ``baseline`` that lies along z.

    The intercepts take every difference between datasets, so none can make a program. But a dataset
    may be a treatment, and its cells' usages should show what it did to the programs that exist.
    """
    design, shifts = np.column_stack([z, np.ones(len(z))]), []
    for level, size in zip(dataset_levels(parameters, batch), np.bincount(batch), strict=True):
        root = (BATCH_VARIANCE + np.exp(-np.minimum(level, baseline)) / size) ** -0.5
        shifts.append(np.linalg.lstsq(root[:, None] * design, root * (level - baseline))[0][:-1])
    return np.asarray(parameters.beta) + np.array(shifts)[batch]


def support(z: np.ndarray, residuals: Residuals, n_batches: int) -> np.ndarray:
    """Weigh each dataset's correlations by a program's l lᵀ, without the diagonal."""
    loadings = (z * residuals.slope[:, None]).astype(np.float32)
    shares = (residuals.values @ loadings) ** 2 - residuals.values**2 @ loadings**2
    found = np.full((n_batches, z.shape[1]), np.nan)
    for rows in groups(residuals.batch):
        found[residuals.batch[rows[0]]] = shares[rows].sum(axis=0) / residuals.weight[rows].sum()
    return (found / np.where(shares.sum(axis=0) > 0, shares.sum(axis=0), np.nan)).T
