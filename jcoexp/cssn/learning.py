"""The learned prior: Σᵢ = pooled + Σⱼ qᵢⱼ slopeⱼ, written as a weighted mean of valid anchors.

The profiles qⱼ come from most of a sample of cells, and the rest of the sample sets how far the
shrunk estimates are trusted. The estimates themselves use every cell.
"""

from typing import NamedTuple

import jax
import numpy as np

from jcoexp.cssn import anchors, features, profiles
from jcoexp.cssn.priors import Estimate, Tissue
from jcoexp.cssn.shrinkage import Noisy
from jcoexp.cssn.slopes import Sums, best_blend, blended, shrunk_slopes, spread_of_new, trust_in
from jcoexp.cssn.spectra import Whitening, floored, unit_diagonal
from jcoexp.devices import processes, row_spans, spans
from jcoexp.pairs import to_triangle
from jcoexp.pairs.squares import by_connectivity

MOST_SAMPLED = 2**15
ONE_IN, MOST_HELD = 6, 2048
"""One sampled cell in this many is held out."""
FEWEST_CELLS = 12
PROFILE_GENES, TRUST_GENES, N_AXES = 320, 640, 24
"""Of more genes, the best connected find the profiles, and an even sample sets the trust."""
ENTRIES = 2**25
"""The profiles, and half the anchors, are at most this many ÷ genes²."""
FLOOR = 0.5
"""The highest that the least eigenvalue of a whitened anchor is raised."""


class Sample(NamedTuple):
    """Cells that fit in memory, and what they show of the pooled correlation."""

    train: np.ndarray
    """Sorted by slice and type."""
    half: np.ndarray
    """A mask of a random half of ``train``."""
    held: np.ndarray
    train_values: np.ndarray
    held_values: np.ndarray
    overall: Sums
    whitening: Whitening
    ranked: np.ndarray
    """The genes, the best connected first."""

    @classmethod
    def of(cls, tissue: Tissue) -> "Sample":
        cells = tissue.order[: min(MOST_SAMPLED, 2**26 // tissue.expression.values.shape[1])]
        held, train = np.split(cells, [min(len(cells) // ONE_IN, MOST_HELD)])
        order = np.lexsort((tissue.types[train], tissue.neighbourhoods.slices[train]))
        values, held_values = tissue.standardized(train[order]), tissue.standardized(held)
        overall = Sums.of(values, np.ones((len(train), 1), values.dtype), tissue.backend)
        correlation = overall.second[0] / len(train)
        ranked, whitening = by_connectivity(correlation), Whitening.of(correlation, len(train))
        return cls(
            train[order], order % 2 == 0, held, values, held_values, overall, whitening, ranked
        )


class Scores(NamedTuple):
    """Cells × profiles, and the share of each profile's variance that is error."""

    values: np.ndarray
    error: np.ndarray


def learned(tissue: Tissue) -> Estimate:
    """A prior that changes with a cell's type, its neighbours' types and its place."""
    return _estimate(tissue, varying=True)


def pooled(tissue: Tissue) -> Estimate:
    """One network for all cells, shrunk as the learned prior is."""
    return _estimate(tissue, varying=False)


def _estimate(tissue: Tissue, varying: bool) -> Estimate:
    n_cells, n_genes = tissue.expression.values.shape
    if len(tissue.order) < FEWEST_CELLS:
        identity = to_triangle(np.eye(n_genes))[None]
        return Estimate(np.ones((n_cells, 1)), identity, (1 - identity) / len(tissue.order))
    sample = Sample.of(tissue)
    scores = Scores(np.zeros((n_cells, 0), tissue.backend.dtype), np.zeros(0))
    if varying:
        design = _features(tissue, sample.train)
        if (found := _profiles(design, sample, tissue)).error.size:
            scores = _scores(design, found, tissue)
    return _anchored(_slopes(scores.values, sample, tissue), scores, sample.whitening, tissue)


def _features(tissue: Tissue, sample: np.ndarray) -> features.Block:
    around, types = tissue.neighbourhoods, tissue.types
    blocks = [features.own_types(around.slices, sample, "slice")] if around.slices.any() else []
    if not types.any():
        return features.joined(blocks + features.fields(around, around.slices, sample, 64, "space"))
    groups = features.type_slices(types, around.slices)
    blocks += [features.own_types(types, sample), features.niches(tissue.composition(), sample)]
    blocks += features.fields(around, around.slices, sample, 24, "space")
    return features.joined(blocks + features.fields(around, groups, sample, 40, "type space"))


def _profiles(design: features.Block, sample: Sample, tissue: Tissue) -> profiles.Profiles:
    whitening, n_genes = sample.whitening, len(sample.ranked)
    genes = np.sort(sample.ranked[:PROFILE_GENES])
    axes = (whitening.axes * whitening.factors)[:, : min(N_AXES, -(-n_genes // 3))]
    return profiles.find(
        whitening(sample.train_values)[:, genes],
        sample.train_values @ axes,
        sample.overall.second[0][np.ix_(genes, genes)],
        design.of(sample.train),
        design.kinds,
        sample.half,
        int(np.clip(ENTRIES // n_genes**2, 1, np.clip(tissue.types.max(), 16, 32))),
        tissue.backend,
    )


def _scores(design: features.Block, found: profiles.Profiles, tissue: Tissue) -> Scores:
    """Every cell's profiles, made orthonormal over the fitted cells in order of strength."""
    cells, observed = np.arange(len(tissue.types)), tissue.expression.observed
    parts = spans(len(cells), 2**13)
    scores = np.vstack(tissue.backend.each(lambda s: design.of(cells[s]) @ found.directions, parts))
    scores -= scores[observed].mean(axis=0)
    gram = scores[observed].T @ scores[observed] / observed.sum()
    kept: list[int] = []
    for number in range(len(gram)):  # shrinking may have emptied a profile, or made two alike
        if np.linalg.eigvalsh(gram[np.ix_([*kept, number], [*kept, number])])[0] > 0.02:
            kept.append(number)
    root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
    whitened = scores[:, kept] @ np.linalg.inv(root).T
    return Scores(whitened.astype(tissue.backend.dtype), found.error[kept])


def _slopes(scores: np.ndarray, sample: Sample, tissue: Tissue) -> Noisy:
    """The pooled correlation, then the whitened slope on each profile, as far as they are trusted."""
    backend, n_genes = tissue.backend, len(sample.ranked)

    def varying_sums(cells: np.ndarray, values: np.ndarray) -> Sums:
        columns = np.column_stack([np.ones(len(cells), scores.dtype), scores[cells]])
        return Sums.of(sample.whitening(values), columns, backend)

    def sums(cells: np.ndarray, values: np.ndarray) -> tuple[Sums, Sums]:
        ones = np.ones((len(cells), 1), backend.dtype)
        return Sums.of(values, ones, backend), varying_sums(cells, values)

    overall, varying = sample.overall, varying_sums(sample.train, sample.train_values)
    others = sums(sample.held, sample.held_values)
    genes = np.sort(sample.ranked[:: -(-n_genes // TRUST_GENES)])
    seen, trial = shrunk_slopes(overall.of_genes(genes), varying.of_genes(genes), 1, backend)
    blend = best_blend(trial.value[0], seen.value[0], sample.held_values[:, genes])
    trust = trust_in(trial.value[1:], others[1].of_genes(genes))
    sizes = np.bincount(tissue.types[tissue.order], minlength=tissue.types.max() + 1)
    trust /= 2 * spread_of_new(sample.train_values[:, genes], sizes[tissue.types[sample.train]]) - 1

    if processes.is_writer():  # the sample is in every process, and must count once
        others[0].add(overall)
        others[1].add(varying)
    else:
        others = jax.tree.map(np.zeros_like, others)
    left = tissue.expression.observed.copy()
    left[sample.train], left[sample.held] = False, False
    parts = row_spans(tissue.expression.values, processes.own_rows(len(left)), 2**23)
    for part in backend.progress(parts, len(parts), "Prior") if left.any() else ():
        cells = part.start + np.flatnonzero(left[part])
        with backend.active():
            values = tissue.expression.standardized(tissue.standardizer, cells, backend.dtype)
        for total, more in zip(others, sums(cells, values), strict=True):
            total.add(more)
    overall, varying = processes.summed(others)
    del others

    seen, slopes = shrunk_slopes(overall, varying, 2 if n_genes <= 2 * TRUST_GENES else 1, backend)
    slopes.value[1:] *= trust[:, None, None]
    slopes.value[0] = blended(slopes.value[0], seen.value[0], blend)
    slopes.variance[0] += blend.sample**2 * seen.variance[0]
    return slopes


def _anchored(slopes: Noisy, scores: Scores, whitening: Whitening, tissue: Tissue) -> Estimate:
    """Choose anchors among the cells, and make each one's matrix a valid correlation."""
    backend, overall, varying = tissue.backend, slopes.value[0], slopes.value[1:]
    n_genes, restoring = len(overall), whitening.inverse()
    size = np.sqrt(np.einsum("kgh,kgh->k", varying, varying)) + 1e-9
    points = scores.values * size
    most = int(np.clip(2 * ENTRIES // n_genes**2, 3, max(tissue.types.max() + 9, 32)))
    chosen = anchors.choose(
        points[tissue.order[: max(1024, 16 * most)]], most if size.sum() > 1e-3 else 1
    )
    weights = anchors.weights_of(points, chosen, backend)

    whitened, shared_error = whitening.both_sides(overall), to_triangle(slopes.variance[0])
    for slope, error in zip(varying, scores.error.tolist(), strict=True):
        shared_error += error * to_triangle(restoring.both_sides(slope)) ** 2
    errors = to_triangle(slopes.variance[1:]) if len(varying) else np.zeros((0, len(shared_error)))
    silent = ~(tissue.standardizer.deviation > 0).any(axis=0)

    def work(anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place, covariance = (anchor / size).astype(overall.dtype), overall.copy()
        error = place**2 @ errors
        if place.any():
            # No eigenvalue is believed below the size of the errors.
            floor = float(np.clip(2 * np.sqrt(n_genes * error.mean()), 0.01, FLOOR))
            changed = floored(whitened + np.tensordot(place, varying, 1), floor)
            covariance = unit_diagonal(restoring.both_sides(changed))
        covariance[silent], covariance[:, silent] = 0, 0
        np.fill_diagonal(covariance, 1)
        return to_triangle(covariance), shared_error + error

    return Estimate(weights, *map(np.array, zip(*backend.each(work, list(chosen)), strict=True)))
