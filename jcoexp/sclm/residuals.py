"""What depth, dataset and covariates leave unexplained."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jcoexp.sclm.counts import Counts

CLIP = 5.0
"""No residual exceeds this many standard deviations, so that no single cell makes a module."""
SMALL_DATASET = 100
"""A cell of a smaller dataset weighs no more than a cell of one this size."""
OWN_TREND = 50
"""The fewest cells of a dataset whose trend with depth is its own."""
PSEUDOCOUNT = 0.5
"""Added to a gene's total in a dataset, which keeps its intercept finite if the gene is absent."""
NEWTON_STEPS = 6


def dataset_weights(sizes: np.ndarray) -> np.ndarray:
    """The weight of a cell of each dataset: 1 / √size, so that every dataset adds the same noise.

    They are scaled to Σ w = Σ w² over cells, the effective number of cells, which gives a
    weighted likelihood the curvature that its variance calls for.
    """
    weights = np.maximum(sizes, SMALL_DATASET) ** -0.5
    return weights * (sizes @ weights) / (sizes @ weights**2)


class Baseline(NamedTuple):
    """The model without z: log μ = log depth + intercept[dataset] + covariates · effects."""

    intercept: np.ndarray
    """Batches × genes."""
    effects: np.ndarray
    """Genes × covariates."""
    excess: np.ndarray
    """1 / θ of each gene, by moments."""


@dataclass(frozen=True)
class Residuals:
    """Pearson residuals from the `Baseline`, clipped, and standardised within each dataset."""

    values: np.ndarray
    """Cells × genes, with each row scaled by the root of its weight: ``valuesᵀ values`` is the
    genes' correlation."""
    batch: np.ndarray
    weight: np.ndarray
    """Each cell's weight. They sum to one."""
    slope: np.ndarray
    """How much each gene's residual rises with its log mean."""
    baseline: Baseline
    depth: np.ndarray
    n_fitted: int
    """The degrees of freedom that each gene's intercepts and effects took."""

    @classmethod
    def from_counts(cls, sample: Counts, depth: np.ndarray | None = None) -> "Residuals":
        """The residuals of dense counts that every process has whole. By default the depth is estimated."""
        counts, batch, sizes = (
            np.asarray(sample.matrix, np.float32),
            sample.batch,
            sample.batch_sizes,
        )
        weight = dataset_weights(sizes)[batch]
        weight = (weight / weight.sum()).astype(np.float32)
        depth = _depth(sample) if depth is None else depth
        baseline, means = _baseline(sample, depth)
        values, slope = np.empty_like(counts), np.zeros(sample.n_genes)
        n_fitted = len(np.unique(batch))
        for rows in groups(batch):
            mean = means[rows]
            spread = np.sqrt(mean + mean * mean * baseline.excess)
            part = np.clip((counts[rows] - mean) / spread, -CLIP, CLIP)
            part -= part.mean(axis=0)
            if sample.covariates.size:
                design = sample.covariates[rows] - sample.covariates[rows].mean(axis=0)
                basis = linalg.orth(design, 1e-6).astype(np.float32)
                part -= basis @ (basis.T @ part)
                n_fitted += basis.shape[1]
            # A gene that a dataset lacks has residuals that follow the depth, and nothing else.
            varies = (np.ptp(counts[rows], axis=0) > 0) & (len(rows) > 2)
            scale = varies / (part.std(axis=0) + 1e-6)
            values[rows] = part * (scale * np.sqrt(weight[rows[0]]))
            # A gene that varies less than counts do, as one held at a floor, shows less too.
            slope += weight[rows] @ (mean / spread) * np.minimum(scale, part.std(axis=0))
        return cls(values, batch, weight, slope, baseline, depth, n_fitted)

    @property
    def n_effective(self) -> float:
        """The number of equally weighted cells that would give the same noise."""
        return float(1 / (self.weight @ self.weight))

    @cached_property
    def depth_trend(self) -> np.ndarray:
        """An orthonormal basis of the quadratics in log depth, within each dataset.

        The smallest datasets share one, since their own would explain everything.
        """
        level = self.centred(np.log(self.depth)[:, None])
        powers = self.weighted(np.hstack([level, level**2]))
        datasets = groups(np.where(np.bincount(self.batch)[self.batch] < OWN_TREND, -1, self.batch))
        blocks = linalg.block_diag(*(linalg.orth(powers[rows], 1e-5) for rows in datasets))
        return blocks[np.argsort(np.concatenate(datasets))]

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Values of the cells, less their means in each dataset."""
        columns = np.array(columns, float)
        for rows in groups(self.batch):
            columns[rows] -= columns[rows].mean(axis=0)
        return columns

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        """Values of the cells, centred and weighted as ``values`` are."""
        return (self.centred(columns) * np.sqrt(self.weight)[:, None]).astype(np.float32)

    def without_depth(self) -> "Residuals":
        """These residuals, less each gene's own trend with depth."""
        values = self.values - self.depth_trend @ (self.depth_trend.T @ self.values)
        values /= np.maximum(np.sqrt(np.einsum("cg,cg->g", values, values)), 0.1)
        return replace(self, values=values)

    @cached_property
    def correlation(self) -> np.ndarray:
        """Genes × genes, with zeros on the diagonal."""
        correlation = self.values.T @ self.values
        np.fill_diagonal(correlation, 0)
        return correlation


def groups(batch: np.ndarray) -> list[np.ndarray]:
    """The rows of each dataset that has any."""
    return [np.flatnonzero(batch == each) for each in np.unique(batch)]


def _depth(sample: Counts) -> np.ndarray:
    """A step from the totals towards the depths of greatest likelihood.

    A few abundant genes rule a total, and their noise would correlate all the others.
    """
    totals = sample.totals()
    baseline, means = _baseline(sample, totals)
    weight = 1 / (1 + means * baseline.excess)
    seen, expected = (np.einsum("cg,cg->c", each, weight) for each in (sample.matrix, means))
    return totals * (seen + PSEUDOCOUNT) / (expected + PSEUDOCOUNT)


def _baseline(sample: Counts, depth: np.ndarray) -> tuple[Baseline, np.ndarray]:
    """A Poisson regression for each gene, and its means."""
    counts, batch = np.asarray(sample.matrix, np.float32), sample.batch
    design = sample.covariates.astype(np.float32)
    member = (np.arange(len(sample.batch_sizes))[:, None] == batch).astype(np.float32)
    totals, depth = member @ counts + PSEUDOCOUNT, depth.astype(np.float32)[:, None]
    size, exposure = design.shape[1], depth
    effects = np.zeros((sample.n_genes, size), np.float32)
    pairs = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    for _ in range(NEWTON_STEPS if size else 0):
        means = exposure * (totals / (member @ exposure + 1e-12))[batch]
        # The intercepts are at their optimum, so the curvature is that within datasets.
        sums = np.stack([(member * column) @ means for column in design.T], axis=-1)
        curvature = (means.T @ pairs).reshape(-1, size, size).astype(float)
        curvature -= np.einsum("bgc,bgd->gcd", sums / totals[..., None], sums)
        ridge = (
            1 + 1e-4 * totals.sum(axis=0)[:, None, None]
        )  # above the rounding in that difference
        gradient = (counts - means).T @ design - effects
        step = np.linalg.solve(curvature + ridge * np.eye(size), gradient[..., None])[..., 0]
        effects += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        exposure = depth * np.exp(np.clip(design @ effects.T, -20, 20))
    rates = totals / (member @ exposure + 1e-12)
    means = exposure * rates[batch]
    # Each cell's estimate of 1/θ, weighted as its precision would be at θ = 1.
    share = 1 / (1 + means) ** 2
    excess = (((counts - means) ** 2 - means) * share).sum(axis=0) / (means**2 * share).sum(axis=0)
    return Baseline(np.log(rates), effects, np.clip(excess, 1e-3, 10)), means
