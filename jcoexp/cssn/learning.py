"""The learned prior: Σᵢ = pooled + Σⱼ qᵢⱼ slopeⱼ, written as a weighted mean of valid anchors.

The profiles qⱼ come from most of a sample of cells, and the rest of the sample sets how far the
shrunk estimates are trusted. The estimates themselves use every cell.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from jcoexp.cssn import anchors, features, profiles
from jcoexp.cssn.moments import each, product_sums
from jcoexp.cssn.priors import Estimate, Tissue
from jcoexp.cssn.shrinkage import Noisy, mixture, shrink
from jcoexp.cssn.spectra import Whitening, floored, unit_diagonal
from jcoexp.devices import Backend, processes, row_spans, spans
from jcoexp.pairs import to_triangle

MOST_SAMPLED = 2**15
ONE_IN, MOST_HELD = 6, 2048
"""One sampled cell in this many is held out."""
FEWEST_CELLS = 12
PROFILE_GENES, TRUST_GENES, N_AXES = 320, 640, 24
"""Of more genes, the best connected find the profiles, and an even sample sets the trust."""
FLOOR = 0.3
ENTRIES = 2**25
"""The profiles, and half the anchors, are at most this many ÷ genes²."""
SAMPLE_SHARES, IDENTITY_SHARES, FLOORS = (0, 0.25, 0.5, 0.75), (0, 0.1, 0.25), (1e-3, 0.1, 0.2, 0.4)


class Sums(NamedTuple):
    """Over some cells: Σ q x xᵀ, Σ q² x² x²ᵀ, Σ q² x² and Σ q qᵀ, for each column q."""

    second: np.ndarray
    fourth: np.ndarray
    squares: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, columns: np.ndarray, backend: Backend) -> "Sums":
        return cls(
            product_sums(values, columns, backend),
            product_sums(values**2, columns**2, backend),
            (columns**2).T @ values**2,
            columns.T.astype(np.float64) @ columns,
        )

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(first + second for first, second in zip(self, other, strict=True)))

    def of_genes(self, genes: np.ndarray) -> "Sums":
        square = np.s_[:, genes[:, None], genes]
        return Sums(self.second[square], self.fourth[square], self.squares[:, genes], self.gram)

    def slopes(self) -> Noisy:
        """The least-squares slopes of the products on the columns.

        Their variance is the observed one, or that of independent genes if this is larger: two
        sparse genes that never meet have products with almost none.
        """
        dtype, size = self.second.dtype, np.diagonal(self.gram)[:, None, None] + 1e-9
        value = np.tensordot(np.linalg.pinv(self.gram, 1e-6).astype(dtype), self.second, 1)
        size = size.astype(dtype)
        local = (self.squares[:, :, None] / size).astype(dtype)
        spread = np.maximum(self.fourth / size - value**2, local * local.mT)
        # A gene with no values has slopes of exactly zero, which must not count as precise ones.
        return Noisy(value, np.maximum(spread, 0.05) / size)


class Blend(NamedTuple):
    """The shares of the sample correlation and of the identity, and the least eigenvalue."""

    sample: float
    identity: float
    floor: float


def learned(tissue: Tissue) -> Estimate:
    """A prior that changes with a cell's type, its neighbours' types and its place."""
    return _estimate(tissue, varying=True)


def pooled(tissue: Tissue) -> Estimate:
    """One network for all cells, shrunk as the learned prior is."""
    return _estimate(tissue, varying=False)


def _estimate(tissue: Tissue, varying: bool) -> Estimate:
    backend, (n_cells, n_genes) = tissue.backend, tissue.expression.values.shape
    sample = tissue.order[: min(MOST_SAMPLED, 2**26 // n_genes)]
    if len(sample) < FEWEST_CELLS:
        identity = to_triangle(np.eye(n_genes))[None]
        return Estimate(np.ones((n_cells, 1)), identity, (1 - identity) / len(sample))
    n_held = min(len(sample) // ONE_IN, MOST_HELD)
    held, train = sample[:n_held], sample[n_held:]
    by_type = np.lexsort((tissue.types[train], tissue.neighbourhoods.slices[train]))
    train, half = train[by_type], by_type % 2 == 0
    train_values, held_values = tissue.standardized(train), tissue.standardized(held)

    overall = Sums.of(train_values, np.ones((len(train), 1), backend.dtype), backend)
    correlation = overall.second[0] / len(train)
    whitening = Whitening.of(correlation, len(train))
    ranked = np.argsort(-(correlation.astype(np.float64) ** 2).sum(axis=1), kind="stable")
    most = int(np.clip(ENTRIES // n_genes**2, 1, np.clip(tissue.types.max(), 16, 40)))
    scores, score_error = np.zeros((n_cells, 0), backend.dtype), np.zeros(0)
    if varying:
        genes, design = np.sort(ranked[:PROFILE_GENES]), _features(tissue, train)
        axes = (whitening.axes * whitening.factors)[:, : min(N_AXES, -(-n_genes // 3))]
        found = profiles.find(
            whitening(train_values)[:, genes],
            train_values @ axes,
            correlation[np.ix_(genes, genes)],
            design.of(train),
            design.kinds,
            half,
            most,
            backend,
        )
        scores, score_error = _scores(design, found, tissue)

    def varying_sums(cells: np.ndarray, values: np.ndarray) -> Sums:
        columns = np.column_stack([np.ones(len(cells), scores.dtype), scores[cells]])
        return Sums.of(whitening(values), columns, backend)

    def sums(cells: np.ndarray, values: np.ndarray) -> tuple[Sums, Sums]:
        ones = np.ones((len(cells), 1), backend.dtype)
        return Sums.of(values, ones, backend), varying_sums(cells, values)

    rounds = 2 if n_genes <= 2 * TRUST_GENES else 1
    fitted, unseen = (overall, varying_sums(train, train_values)), sums(held, held_values)
    genes = np.sort(ranked[:: -(-n_genes // TRUST_GENES)])
    seen, trial = _shrunk(fitted[0].of_genes(genes), fitted[1].of_genes(genes), rounds)
    blend = _blend(trial.value[0], seen.value[0], held_values[:, genes])
    trust = _trust(trial.value[1:], unseen[1].of_genes(genes))

    totals = [first.plus(second) for first, second in zip(fitted, unseen, strict=True)]
    del fitted, unseen, overall, correlation
    if (rest := _rest(tissue, sample, sums)) is not None:
        totals = [first.plus(second) for first, second in zip(totals, rest, strict=True)]
    seen, slopes = _shrunk(totals[0], totals[1], rounds)
    del totals
    slopes.value[1:] *= trust[:, None, None]
    slopes.value[0] = _blended(slopes.value[0], seen.value[0], blend)
    slopes.variance[0] += blend.sample**2 * seen.variance[0]
    return _anchored(slopes, scores, score_error, sample, whitening, tissue)


def _features(tissue: Tissue, sample: np.ndarray) -> features.Block:
    around, types = tissue.neighbourhoods, tissue.types
    blocks = [features.own_types(around.slices, sample, "slice")] if around.slices.any() else []
    if not types.any():
        return features.joined(blocks + features.fields(around, around.slices, sample, 64, "space"))
    groups = features.type_slices(types, around.slices)
    blocks += [features.own_types(types, sample), features.niches(tissue.composition(), sample)]
    blocks += features.fields(around, around.slices, sample, 24, "space")
    return features.joined(blocks + features.fields(around, groups, sample, 40, "type space"))


def _scores(
    design: features.Block, found: profiles.Profiles, tissue: Tissue
) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's profiles, made orthonormal over the fitted cells in order of strength."""
    cells, observed = np.arange(len(tissue.types)), tissue.expression.observed
    if not found.error.size:
        return np.zeros((len(cells), 0), tissue.backend.dtype), found.error
    parts = spans(len(cells), 2**13)
    scores = np.vstack(
        each(lambda s: design.of(cells[s]) @ found.directions, parts, tissue.backend)
    )
    scores -= scores[observed].mean(axis=0)
    gram = scores[observed].T @ scores[observed] / observed.sum()
    kept: list[int] = []
    for number in range(len(gram)):  # shrinking may have emptied a profile, or made two alike
        if np.linalg.eigvalsh(gram[np.ix_([*kept, number], [*kept, number])])[0] > 0.02:
            kept.append(number)
    root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
    return (scores[:, kept] @ np.linalg.inv(root).T).astype(tissue.backend.dtype), found.error[kept]


def _rest(tissue: Tissue, sample: np.ndarray, sums: Any) -> list[Sums] | None:
    """The sums over the fitted cells outside the sample, if there are any."""
    left = tissue.expression.observed.copy()
    left[sample] = False
    if not left.any():
        return None
    parts = row_spans(tissue.expression.values, processes.own_rows(len(left)), 2**22)
    totals: list[Sums] = []
    for part in tissue.backend.progress(parts, len(parts), "Prior"):
        cells = part.start + np.flatnonzero(left[part])
        new = sums(cells, tissue.standardized(cells))
        totals = [old.plus(own) for old, own in zip(totals, new, strict=True)] if totals else new
    return processes.summed(totals)


def _shrunk(overall: Sums, varying: Sums, rounds: int) -> tuple[Noisy, Noisy]:
    """The pooled correlation as it was seen; then it and the whitened slopes, shrunk."""
    seen, slopes = overall.slopes(), varying.slopes()
    slopes.value[0], slopes.variance[0] = seen.value[0], seen.variance[0]
    shrunk = shrink(slopes, overall.gram[0, 0], rounds)
    if len(slopes.value) > 1:
        variances = Noisy(*(np.einsum("kgg->kg", part[1:]).copy() for part in slopes))
        everything = np.arange(variances.value.shape[1])
        centre = np.broadcast_to(variances.value.mean(axis=1, keepdims=True), variances.value.shape)
        np.einsum("kgg->kg", shrunk.value[1:])[:] = mixture(
            variances, centre, None, everything
        ).value
    return seen, shrunk


def _mixed(shrunk: np.ndarray, sample: np.ndarray, share: float) -> np.ndarray:
    mixed = (1 - share) * shrunk + share * sample
    np.fill_diagonal(mixed, 1)
    return mixed


def _blended(shrunk: np.ndarray, sample: np.ndarray, blend: Blend) -> np.ndarray:
    mixed = (1 - blend.identity) * _mixed(shrunk, sample, blend.sample)
    np.fill_diagonal(mixed, 1)
    return unit_diagonal(floored(mixed, blend.floor))


def _blend(shrunk: np.ndarray, sample: np.ndarray, held: np.ndarray) -> Blend:
    """The blend of highest held-out likelihood; of those about as good, the one that does least.

    Shrinking pair by pair disturbs the smallest eigenvalues, which matter most to a likelihood.
    """
    blends, deviances = [], []
    for share in SAMPLE_SHARES:
        spread, axes = linalg.eigh(_mixed(shrunk, sample, share), driver="evd")
        squares = (held @ axes).astype(np.float64) ** 2
        for identity, floor in product(IDENTITY_SHARES, FLOORS):
            variances = np.maximum((1 - identity) * spread + identity, floor)
            blends.append(Blend(share, identity, floor))
            deviances.append(squares @ (1 / variances) + np.log(variances).sum())
    worse = np.array(deviances) - deviances[np.argmin(np.mean(deviances, axis=1))]
    return blends[np.argmax(worse.mean(axis=1) <= worse.std(axis=1) / np.sqrt(len(held)) + 1e-3)]


def _trust(slopes: np.ndarray, held: Sums) -> np.ndarray:
    """The multiples of the slopes, from 0 to 1, that best predict the held-out products."""
    if not len(slopes):
        return np.zeros(0, slopes.dtype)
    flat, means = slopes.reshape(len(slopes), -1), held.gram[0, 1:] / held.gram[0, 0]
    sums = held.second.reshape(len(held.second), -1)
    target = np.einsum("kp,kp->k", flat, sums[1:]) - means * (flat @ sums[0])
    normal = (flat @ flat.T) * (held.gram[1:, 1:] - np.outer(means, held.gram[0, 1:]))
    # Each pair is counted twice, with a variance near 1. The prior on a multiple is N(0.9, 0.25²).
    precision = 2 / 0.25**2
    multiples = np.linalg.solve(normal + precision * np.eye(len(flat)), target + 0.9 * precision)
    return np.clip(multiples, 0, 1).astype(slopes.dtype)


def _anchored(
    slopes: Noisy,
    scores: np.ndarray,
    score_error: np.ndarray,
    sample: np.ndarray,
    whitening: Whitening,
    tissue: Tissue,
) -> Estimate:
    """Choose anchors among the cells, and make each one's matrix a valid correlation."""
    backend, overall, varying = tissue.backend, slopes.value[0], slopes.value[1:]
    n_genes, restoring = len(overall), whitening.inverse()
    size = np.sqrt(np.einsum("kgh,kgh->k", varying, varying)) + 1e-9
    most = int(np.clip(2 * ENTRIES // n_genes**2, 3, max(tissue.types.max() + 9, 32)))
    chosen = anchors.choose(
        scores[sample[: max(1024, 16 * most)]] * size, most if size.sum() > 1e-3 else 1
    )
    weights = anchors.weights_of(scores * size, chosen, backend)

    whitened, shared_error = whitening.both_sides(overall), to_triangle(slopes.variance[0])
    for slope, error in zip(varying, score_error.tolist(), strict=True):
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

    return Estimate(weights, *map(np.array, zip(*each(work, list(chosen), backend), strict=True)))
