"""Judging CSSN on cells that the fit did not see."""

from collections.abc import Callable
from functools import partial
from typing import Any

import anndata as ad
import numpy as np

from jcoexp import metrics, pairs
from jcoexp._adata.columns import labels, name_fractions
from jcoexp._adata.places import read_slices
from jcoexp._adata.tissues import prepare, read_types
from jcoexp.cssn import log_marginal
from jcoexp.cssn.testing.features import type_slices
from jcoexp.devices import processes
from jcoexp.errors import InputError
from jcoexp.options import CssnOptions, takes
from jcoexp.pairs import from_triangle
from jcoexp.progress import backend_for
from jcoexp.tl.networks.fit import fit_networks

RIDGE = 1e-3
"""The share of the identity in a scored prior, without which a singular one scores −∞."""
MIN_SCORED, MAX_SCORED, WORK = 128, 4096, 2**38
"""Scoring a cell costs genes³, so as many are scored as fit in that much work."""


@takes(CssnOptions)
def cssn_held_out(
    adata: ad.AnnData, *, fraction: float = 0.2, seed: int = 0, **options: Any
) -> float:
    """The mean log-likelihood of held-out cells under the prior fitted on the rest.

    A held-out cell keeps its place and type, and only its values are hidden from the fit. It is
    standardised as the fitted cells were, and scored by ``jx.cssn.log_marginal`` at its ν. The
    prior mean is mixed with a thousandth of the identity, so that a singular one has a finite score.
    At most 4,096 cells are scored, and fewer of many genes.

    Scores are comparable when the values are normalised alike. On raw counts the two methods
    normalise differently, so compare ``prior="neighbourhood"`` with the default under one method.

    Parameters
    ----------
    adata
        Cells × genes, with coordinates. Nothing is stored in it.
    fraction, seed
        The share of cells to hold out. A cell's side depends on its name and the seed alone.
    **options
        The fields of `jcoexp.options.CssnOptions`.
    """
    settings = CssnOptions.parse(options)
    backend, draw = backend_for(settings), name_fractions(adata.obs_names, seed)
    hidden = draw < fraction
    if not 0 < hidden.sum() < adata.n_obs - 1:
        raise InputError(
            f"fraction={fraction} holds out {hidden.sum():,} of {adata.n_obs:,} cells. Pass a "
            "share between 0 and 1 that leaves cells on both sides."
        )
    networks = fit_networks(adata, settings, backend, hidden).networks
    most = np.clip(WORK // networks.shape[1] ** 3, MIN_SCORED, MAX_SCORED)
    scored = np.sort(np.argsort(draw)[: min(hidden.sum(), most)])
    read = partial(networks.expression.standardized, backend=backend)
    values = processes.from_all_processes(read, scored, adata.n_obs)
    # A patch's mean takes variance from the cells that it was fitted to, and adds as much to others.
    freedom = networks.expression.freedom(~hidden)[networks.expression.cells.type[scored], None]
    values = values * np.sqrt(freedom / (2 - freedom))
    components = (1 - RIDGE) * from_triangle(networks.components) + RIDGE * np.eye(
        values.shape[1], dtype=values.dtype
    )
    nu = networks.prior_strength[scored] + values.shape[1] + 1
    with backend.active():
        scores = log_marginal(*backend.cast((values, networks.weights[scored], components, nu)))
    return float(np.mean(np.asarray(scores, np.float64)))


@takes(CssnOptions)
def cssn_recovered_difference(
    adata: ad.AnnData,
    *,
    groupby: str | None = None,
    min_cells: int = 100,
    seed: int = 0,
    **options: Any,
) -> float:
    """The share of the difference between types' networks that a fit to half of the cells recovers.

    This is ``jx.metrics.recovered_difference`` in the other half. Whatever the fit's normaliser,
    those cells get that of the adaptive method, so scores compare across methods.

    Parameters
    ----------
    adata
        Cells × genes, with coordinates. Nothing is stored in it.
    groupby
        An obs column of regions. The groups are then the types within each region.
    min_cells
        Groups with fewer held-out cells are left out.
    seed
        A cell's half depends on its name and the seed alone.
    **options
        The fields of `jcoexp.options.CssnOptions`.
    """
    settings = CssnOptions.parse(options)
    backend, draw = backend_for(settings), name_fractions(adata.obs_names, seed)
    fit = fit_networks(adata, settings, backend, draw >= 0.5)
    normalize = "none" if settings.normalize == "none" else "auto"
    judging = settings.replace(
        method="adaptive", normalize=normalize, genes=fit.genes, n_top_genes=None
    )
    correlations = partial(pairs.scores, pairs.Sweep(fit.networks, None, backend))
    return recovered_in(adata, judging, correlations, draw, groupby, min_cells)


def recovered_in(
    adata: ad.AnnData,
    judging: CssnOptions,
    correlations: Callable[[np.ndarray], np.ndarray],
    draw: np.ndarray,
    groupby: str | None,
    min_cells: int,
) -> float:
    """Judge the ``correlations`` of the cells whose ``draw`` is under a half by the other cells."""
    groups, fitted = read_types(adata, judging.cell_type_key).codes, draw < 0.5
    if groupby is not None:
        groups = type_slices(groups, labels(adata.obs, groupby, "groupby").codes)
    places, slices = read_slices(adata, judging)
    values = prepare(
        adata, judging, groups, slices.codes, backend_for(judging), fitted, places
    ).values
    order, n_averaged = np.argsort(draw), int(np.clip(2**26 // values.shape[1] ** 2, 1, 256))
    estimates, held_out = [], []
    for group in np.unique(groups):
        own, held = (order[((groups == group) & side)[order]] for side in (fitted, ~fitted))
        if len(held) >= min_cells and len(own):
            estimates.append(correlations(own[:n_averaged]).mean(axis=0))
            held_out.append(values[held[:MAX_SCORED]])
    return metrics.recovered_difference(np.array(estimates), held_out)
