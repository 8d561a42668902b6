"""``jx.tl.cssn_held_out``."""

from functools import partial
from typing import Any

import anndata as ad
import numpy as np

from jcoexp._adata.columns import name_fractions
from jcoexp.cssn import log_marginal
from jcoexp.devices import processes
from jcoexp.errors import InputError
from jcoexp.options import CssnOptions, takes
from jcoexp.pairs import from_triangle
from jcoexp.progress import backend_for
from jcoexp.tl.networks.fit import fit_networks

RIDGE = 1e-3
"""The share of the identity in a scored prior, without which a singular one scores −∞."""
FEWEST_SCORED, MOST_SCORED, WORK = 128, 4096, 2**38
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
    most = np.clip(WORK // networks.shape[1] ** 3, FEWEST_SCORED, MOST_SCORED)
    scored = np.sort(np.argsort(draw)[: min(hidden.sum(), most)])
    read = partial(networks.expression.standardized, backend=backend)
    values = processes.from_all_processes(read, scored, adata.n_obs)
    components = (1 - RIDGE) * from_triangle(networks.components) + RIDGE * np.eye(
        values.shape[1], dtype=values.dtype
    )
    nu = networks.prior_strength[scored] + values.shape[1] + 1
    with backend.active():
        scores = log_marginal(*backend.cast((values, networks.weights[scored], components, nu)))
    return float(np.mean(np.asarray(scores, np.float64)))
