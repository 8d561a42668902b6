"""What a matrix holds, judged from a sample of its cells."""

from typing import NamedTuple

import numpy as np

from jcoexp._adata.recovery import LARGEST_LOG, find_transform
from jcoexp.devices import Matrix, dense, processes, read_rows

SAMPLED_VALUES, MIN_SAMPLED, MAX_SAMPLED = 2**21, 128, 2048


class Contents(NamedTuple):
    """The verdict on a matrix."""

    flaw: str | None
    """Why the values are not counts, as the end of a sentence; None if they may be."""
    linear: bool
    """Whether they are neither logged nor centred."""
    from_counts: bool
    """Whether they show that they are counts, or were made from some."""


def sample_cells(n_cells: int, n_genes: int) -> np.ndarray:
    """Evenly spaced cells, as many as are quick to judge."""
    size = int(np.clip(SAMPLED_VALUES // n_genes, MIN_SAMPLED, MAX_SAMPLED))
    return np.unique(np.linspace(0, n_cells - 1, size).astype(int))


def sample_of(matrix: Matrix, cells: np.ndarray) -> np.ndarray:
    """Dense values. Those that are not finite count as zero here, and are refused later."""
    values = processes.from_all_processes(
        lambda rows: dense(read_rows(matrix, rows), np.float32), cells, matrix.shape[0]
    )
    return np.where(np.isfinite(values), values, 0)


def mostly_whole(sample: np.ndarray) -> bool:
    """Whether the values are non-negative, and nine in ten of the positive ones are whole."""
    fractional = np.count_nonzero(sample != np.rint(sample))
    return bool(sample.min() >= 0 and fractional <= 0.1 * np.count_nonzero(sample))


def judge(sample: np.ndarray, marked_logged: bool = False) -> Contents:
    """``marked_logged`` says that Scanpy recorded a logarithm of these values."""
    varying = sample[:, np.ptp(sample, axis=0) > 0]
    if not varying.size:
        return Contents(None, True, True)
    zeros = _shows_zeros(varying)
    if sample.min() < 0:
        standard = (varying - varying.mean(axis=0)) / varying.std(axis=0)
        # Residuals skew to the right; heavy tails, either way.
        skew = (standard * standard**2).mean(axis=0)
        skewed = bool(np.median(skew) > 0.5 + 3 / np.sqrt(len(sample)) and (skew > 0).mean() > 0.85)
        return Contents(f"has negative values (down to {sample.min():.3g})", False, zeros or skewed)
    whole = mostly_whole(sample)
    counted = (sample == np.rint(sample)).all(axis=1)
    if 0.05 < counted[sample.any(axis=1)].mean() < 0.95 and _logged(sample[~counted]):
        return Contents("holds counts in some cells and logarithms in others", False, True)
    if not whole and ((marked_logged and sample.max() < LARGEST_LOG) or _logged(sample)):
        flaw = f"looks logged (its largest value is {sample.max():.3g})"
        return Contents(flaw, False, zeros or marked_logged)

    used = sample[sample.any(axis=1)]
    totals = used.sum(axis=1, dtype=np.float64)
    if not whole and len(totals) > 10 and depth_spread(used) < 1e-3:
        return Contents("has the same total in every cell, so it is normalised", True, True)
    if whole and _corrected(sample):
        return Contents("looks corrected for depth, as by SCTransform", True, True)
    if _neighbour_dispersion(used) < (0.85 if whole else 0.5):
        flaw = "has less noise than counts have, as smoothed or imputed values do"
        return Contents(flaw, True, whole or zeros)
    shared_depth = totals.var() > 3 * used.var(axis=0).sum()
    return Contents(None, True, bool(whole or zeros or shared_depth))


def depth_spread(sample: np.ndarray) -> float:
    """A robust standard deviation of the logarithms of the cells' totals."""
    totals = sample.sum(axis=1, dtype=np.float64)
    low, high = np.quantile(np.log(totals[totals > 0]), [0.25, 0.75]) if totals.any() else (0, 0)
    return float(high - low) / 1.35


def _shows_zeros(varying: np.ndarray) -> bool:
    """Zeros stay tied at the lowest value of each gene, or of each cell, through most transforms."""
    by_gene = varying < varying.min(axis=0) + 0.01 * varying.std(axis=0)
    by_cell = varying == varying.min(axis=1, keepdims=True)
    return bool(
        max(by_gene.mean() - 1 / len(varying), by_cell.mean() - 1 / varying.shape[1]) > 0.03
    )


def _logged(sample: np.ndarray) -> bool:
    """Counts vary at least as much as their mean. The logarithms of abundant genes vary far less."""
    if sample.max() >= LARGEST_LOG:
        return False
    abundant = sample[:, np.argsort(-sample.mean(axis=0))[: max(sample.shape[1] // 20, 1)]]
    if np.median(abundant.var(axis=0) / (abundant.mean(axis=0) + 1e-12)) < 0.3:
        return True
    if (transform := find_transform(sample[::4])) is not None:
        return transform.base > 0
    linear = sample.astype(np.float64)
    return any(depth_spread(np.expm1(np.log(base) * linear)) < 1e-3 for base in (np.e, 2))


def _corrected(counts: np.ndarray) -> bool:
    """Whether whole numbers were moved to a common depth, and not sampled at one.

    Their totals then vary less than Poisson noise alone would. Or else the cells that detect the
    fewest rare genes have the most counts above one, where sampling gives them the fewest.
    """
    totals = counts.sum(axis=1, dtype=np.float64)
    downsampled = totals.max() - np.median(totals) < np.sqrt(np.median(totals)) / 2
    if len(counts) < 100 or downsampled or depth_spread(counts) > 0.35:
        return False
    if totals.var() < totals.mean() * (1 - 6 * np.sqrt(2 / len(counts))):
        return True
    rare = counts[:, counts.mean(axis=0) < 0.5]
    detected, several = (rare > 0).sum(axis=1), (rare > 1).sum(axis=1)
    few, many = detected <= np.quantile(detected, 0.15), detected > np.median(detected)
    expected = detected[few].sum() * several[many].sum() / np.maximum(detected[many].sum(), 1)
    return bool(many.any() and several[few].sum() > 1.1 * expected + 4 * np.sqrt(expected + 1))


def _neighbour_dispersion(counts: np.ndarray) -> float:
    """The median χ² per degree of freedom between cells and their most similar other cells.

    It is at least 1 for sampled counts, since no two cells agree better than binomial noise
    allows. Half of the genes choose the neighbour and the others judge it, so choosing adds no bias.
    """
    choosing, judging, probes = counts[:, ::2], counts[:, 1::2], np.arange(min(len(counts), 128))
    roots = np.sqrt(choosing / (choosing.sum(axis=1, keepdims=True) + 1e-30))
    similarity = roots[probes] @ roots.T
    similarity[similarity > 1 - 1e-5] = -1  # the cell itself, and its copies
    own = judging[probes]
    both = own + judging[similarity.argmax(axis=1)]
    share = (own.sum(axis=1, keepdims=True) + 1e-6) / (both.sum(axis=1, keepdims=True) + 2e-6)
    chi_square = ((own - share * both) ** 2 / (both * share * (1 - share) + 1e-12)).sum(axis=1)
    pools = np.arange(len(probes)) % 16
    freedom = np.bincount(pools, np.maximum(np.count_nonzero(both, axis=1) - 1, 0))
    if len(probes) < 64 or freedom.min() < 60:
        return np.inf
    return float(np.median(np.bincount(pools, chi_square) / freedom))
