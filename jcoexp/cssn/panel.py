"""Undoing the correlation that comes of dividing by a small panel's own total.

A cell's total holds its depth, but also the sum of its genes' own deviations. Dividing by it
moves the cell along one direction v, and changes the correlations by v aᵀ + a vᵀ for some a. As in
SparCC (Friedman and Alm, 2012), a is found by assuming that most pairs are not correlated. Each
cell is then moved back along v, by a linear function of its residuals and its log total.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy import special

from jcoexp.cssn.moments import group_sums
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.residuals import Residuals, own_parts
from jcoexp.devices import Backend, Matrix, dense, processes, read_rows

LARGEST_PANEL = 600
"""The correlation is about −1 / genes, so beyond this it is far below any threshold."""
FEWEST_CELLS, MOST_CELLS = 8, 2**15
ROUNDS = 8


def with_steady_size(model: Residuals, counts: Matrix, backend: Backend) -> Residuals:
    """Weigh each gene in the total by 1 / (1 + φ μ), so that no erratic gene sets the depth."""
    weights = _steady(model)[1]
    sizes = backend.each(lambda cells: read_rows(counts, cells) @ weights, own_parts(counts))
    return replace(model, size=processes.gathered(np.concatenate(sizes)))


def shares(model: Residuals) -> np.ndarray:
    """Each gene's share p of the steady total, whose noise correlates two by about −√(p p′)."""
    assert model.size is not None
    mean, weights = _steady(model)
    return mean * weights / model.size.mean()


def _steady(model: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean count, and its weight in the total."""
    mean = np.bincount(model.group, model.size) @ model.rate / len(model.group)
    return mean, 1 / (1 + model.overdispersion[0] * mean)


def with_panel(
    model: Residuals,
    counts: Matrix,
    types: np.ndarray,
    observed: np.ndarray,
    draw: np.ndarray,
    backend: Backend,
    around: Neighbourhoods | None = None,
) -> Residuals:
    """Add each cell's move along its type's v. ``counts`` are of all the genes in the total.

    Given who is ``around`` whom, the move suits the differences between neighbours, as the tests of
    edges need. One that suited the whole slice would be too large for them where means change.
    """
    assert model.size is not None
    n_types, n_genes = types.max() + 1, counts.shape[1]
    depth = np.log(model.size + model.size.mean() / 100 + 1e-12)
    n_cells = np.maximum(np.bincount(model.group, observed), 1)
    depth -= (group_sums(depth, model.group, len(n_cells), observed) / n_cells)[model.group]
    # Where all totals were made equal, nothing is left of the lost direction but to draw it.
    depth += 1e-4 * special.ndtri(np.clip(draw, 1e-9, 1 - 1e-9))
    deeper, order = replace(model, size=1.05 * model.size), np.argsort(draw, kind="stable")
    order = order[observed[order]]

    def of_type(kind: int) -> np.ndarray:
        drawn = order[types[order] == kind][: min(MOST_CELLS, 2**22 // n_genes)]
        cells = np.sort(drawn)
        if len(cells) < FEWEST_CELLS:
            return np.zeros(2 * n_genes + 1)
        block = processes.from_all_processes(
            lambda rows: dense(read_rows(counts, rows), backend.dtype), cells, len(types)
        )
        residuals = model(block, cells)
        response = (residuals - deeper(block, cells)).mean(axis=0, dtype=np.float64)
        both = np.column_stack([residuals, depth[cells]])
        if around is not None and (paired := (near := around.nearest(cells, drawn)) >= 0).any():
            both = (both[paired] - both[np.searchsorted(cells, near[paired])]) / np.sqrt(2)
        return _move(both[:, :-1], response, both[:, -1])

    moves = np.array(list(backend.map(of_type, range(n_types), in_step=jax.process_count() > 1)))
    loading, by_gene, by_depth = moves[:, :n_genes], moves[:, n_genes:-1], moves[:, -1]

    def work(cells: slice) -> np.ndarray:
        residuals = model(dense(read_rows(counts, cells), backend.dtype), cells)
        return np.einsum("cg,cg->c", residuals, by_gene[types[cells]])

    excess = processes.gathered(np.concatenate(backend.each(work, own_parts(counts), "Panel")))
    type_of_group = np.zeros(len(n_cells), int)
    type_of_group[model.group] = types
    return replace(model, excess=excess + by_depth[types] * depth, loading=loading[type_of_group])


def _move(residuals: np.ndarray, response: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """One type's v, then the coefficients of the move on the residuals and on the depth."""
    n_cells, n_genes = residuals.shape
    deviation = residuals.std(axis=0)
    scale = np.divide(1, deviation, np.zeros(n_genes), where=deviation > 1e-9)
    if np.count_nonzero(scale) < 2:
        return np.zeros(2 * n_genes + 1)
    direction = response * scale / np.linalg.norm(response * scale)
    values = (residuals - residuals.mean(axis=0)) * scale
    values -= np.outer(values @ direction, direction)
    covariance = values.T @ values / n_cells
    lost = _lost(covariance, direction, 1 / np.sqrt(n_cells))

    # The move t must have this variance, and this covariance with what is left of the values.
    variance, wanted = 2 * direction @ lost, lost - direction * (direction @ lost)
    depth = depth - depth.mean()
    ridged = covariance + (n_genes / n_cells + 1e-3) * np.eye(n_genes)
    slopes, told = np.linalg.solve(ridged, np.column_stack([wanted, depth @ values / n_cells])).T
    fresh = depth - values @ told
    by_depth = np.sqrt(max(variance - slopes @ covariance @ slopes, 0) / (fresh.var() + 1e-12))
    by_gene = slopes - by_depth * told
    by_gene -= direction * (1 + direction @ by_gene)
    return np.concatenate([direction * deviation, by_gene * scale, [by_depth]])


def _lost(covariance: np.ndarray, direction: np.ndarray, noise: float) -> np.ndarray:
    """The a that brings most entries of C + v aᵀ + a vᵀ near zero, by reweighted least squares."""
    outer, weight = np.outer(direction, direction), np.ones_like(covariance)
    for spread in np.geomspace(max(0.2, 2 * noise), max(0.02, 2 * noise), ROUNDS):
        np.fill_diagonal(weight, 0)
        normal = np.diag(weight @ direction**2 + 1e-6) + weight * outer
        lost = np.linalg.solve(normal, -(weight * covariance) @ direction)
        change = np.outer(direction, lost)
        weight = 1 / (1 + ((covariance + change + change.T) / spread) ** 2)
    return lost
