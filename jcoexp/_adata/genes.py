"""Choosing the genes to analyse, and the cells of any subsample."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.columns import name_fractions, positions, require_key
from jcoexp._adata.values import Values
from jcoexp.devices import dense, processes, read_rows, spans
from jcoexp.errors import InputError, listing
from jcoexp.options import DataOptions

log = logging.getLogger("jcoexp")

CELLS_TO_RANK = 8192
RAREST = 0.01
"""A gene that is detected in a smaller share of the cells is ranked last."""
DISPERSION = 100
"""The θ of the residuals that rank genes (Lause, Berens and Kobak, 2021)."""
N_AXES, POWER_ITERATIONS, CLIP = 20, 5, 5


def choose_genes(
    adata: ad.AnnData,
    values: Values,
    options: DataOptions,
    groups: np.ndarray,
    *,
    limit: int = 5000,
    fallback: int = 2000,
    shared: bool = False,
) -> np.ndarray:
    """Positions of the genes to analyse, in increasing order.

    With no selection and more than ``limit`` genes, they are the ``fallback`` most variable.
    Variation is measured within ``groups`` of cells. With ``shared``, only that which a gene shares
    with others counts.
    """
    selection = options.genes
    if isinstance(selection, str):
        require_key(adata.var, selection, "genes", "adata.var", "Give gene names as a list.")
        if not pd.api.types.is_bool_dtype(adata.var[selection]):
            raise InputError(f"genes={selection!r} must name a column of True and False.")
        selection = adata.var[selection]
    genes = np.unique(positions(selection, adata.var_names, "genes"))
    if len(genes) < 2:
        raise InputError(f"genes= selects {len(genes)} of the genes; at least two are needed.")

    unasked = selection is None and options.n_top_genes is None and len(genes) > limit
    wanted = fallback if unasked else options.n_top_genes
    if wanted is None or wanted >= len(genes):
        return genes
    cells = np.argsort(name_fractions(adata.obs_names, 0))[:CELLS_TO_RANK]
    score = _variability(values, cells, genes, groups, shared)
    ranked = genes[np.lexsort((adata.var_names[genes], -score))[:wanted]]
    if unasked:
        log.warning(
            f"Analysing the {wanted:,} most variable of {len(genes):,} genes "
            f"({listing(adata.var_names[ranked], 3)}). Pass genes or n_top_genes to choose."
        )
    return np.sort(ranked)


def _variability(
    values: Values, cells: np.ndarray, genes: np.ndarray, groups: np.ndarray, shared: bool
) -> np.ndarray:
    """The variance within groups: of Pearson residuals for counts, else of the values."""
    own, order = processes.own_rows(len(values.totals)), np.argsort(np.argsort(cells))
    cells = np.sort(cells)
    groups = groups[cells]
    sample = read_rows(values.matrix, cells[(cells >= own.start) & (cells < own.stop)], genes)
    sample = sample.tocsc() if sparse.issparse(sample) else sample
    common = np.flatnonzero(processes.summed((sample != 0).sum(axis=0)) >= RAREST * len(cells))
    score, counts = np.full(len(genes), -1.0), values.linear and values.contents.from_counts
    kept = np.zeros((len(cells) * shared, len(common)), np.float16)
    for span in spans(len(common), 256):
        block, total = processes.gathered(dense(sample[:, common[span]], np.float32)), 0.0
        for group in np.unique(groups):
            part, depth = block[groups == group], values.totals[cells][groups == group]
            part = _residuals(part, depth) if counts else part
            total += len(part) * part.var(axis=0)
            if shared:
                part = np.clip(part, -CLIP, CLIP) if counts else part
                kept[groups == group, span] = (part - part.mean(axis=0)) / (part.std(axis=0) + 1e-6)
        score[common[span]] = total
    if shared and len(common) > N_AXES:
        score[common] = _communality(kept, order[: 3 * N_AXES])
    return score


def _communality(values: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Each column's variance along the leading principal axes, by subspace iteration from some rows."""
    parts = spans(values.shape[1], 1024)
    scores = (np.arange(len(values))[:, None] == start).astype(np.float32)
    for _ in range(POWER_ITERATIONS):
        blocks = (values[:, part].astype(np.float32) for part in parts)
        scores = np.linalg.qr(sum(block @ (block.T @ scores) for block in blocks))[0]
    loadings = np.vstack([values[:, part].T.astype(np.float32) @ scores for part in parts])
    return ((loadings @ np.linalg.eigh(loadings.T @ loadings)[1][:, -N_AXES:]) ** 2).sum(axis=1)


def _residuals(counts: np.ndarray, depth: np.ndarray) -> np.ndarray:
    mean = np.outer(depth / max(depth.sum(), 1), counts.sum(axis=0)).astype(np.float32) + 1e-9
    limit = np.sqrt(len(counts), dtype=np.float32)
    return np.clip((counts - mean) / np.sqrt(mean + mean**2 / DISPERSION), -limit, limit)
