"""``jx.tl.sclm_held_out`` and ``jx.tl.sampler_diagnostics``."""

import json
from dataclasses import replace
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.devices import read_rows
from jcoexp.errors import InputError
from jcoexp.io.columns import name_fractions
from jcoexp.io.matrices import find_matrix
from jcoexp.io.progress import backend_for
from jcoexp.io.record import open_record
from jcoexp.options import SclmOptions, takes
from jcoexp.sclm import Counts, Model
from jcoexp.sclm.rounds import State
from jcoexp.sclm.validation import held_out_likelihood, mixing
from jcoexp.tl.modules import datasets, sclm


@takes(SclmOptions)
def sclm_held_out(adata: ad.AnnData, *, fraction: float = 0.2, **options: Any) -> float:
    """The mean log-probability of a count in cells that the fit did not see. Higher is better."""
    settings = SclmOptions.parse(options)
    held = name_fractions(adata.obs_names, settings.seed) >= 1 - fraction
    if held.all() or not held.any():
        raise InputError(f"fraction={fraction} must leave cells on both sides of the split.")
    fitted: Any = sclm(adata[~held], copy=True, **options)
    counts, state = _restored(adata[held], fitted, settings)
    beta = np.tile(state.beta.mean(axis=0), (counts.n_cells, 1))
    alpha = np.zeros(counts.n_cells)
    state = replace(state, alpha=alpha, beta=beta, damping=alpha)
    half = np.arange(counts.n_genes) % 2 == 0
    return held_out_likelihood(counts.backend.cast(Model.of(settings)), counts, state, half)


def sampler_diagnostics(
    adata: ad.AnnData, *, key: str = "sclm", n_chains: int = 4, n_draws: int = 100
) -> pd.Series:
    """How well the fit's sampler mixes: ``ess_per_second``, ``r_hat``, ``divergences`` and more."""
    stored = dict(open_record(adata, key, "sclm")["settings"])
    for name, value in stored.items():
        if isinstance(value, str) and value[0] in '[{"':
            stored[name] = json.loads(value)
    settings = SclmOptions.parse({"batch_key": None} | stored)
    counts, state = _restored(adata, adata, settings)
    model = counts.backend.cast(Model.of(settings))
    return pd.Series(mixing(model, counts, state, n_chains, n_draws, settings.seed))


def _restored(adata: ad.AnnData, fitted: ad.AnnData, settings: SclmOptions) -> tuple[Counts, State]:
    key = settings.key_added
    record, z = fitted.uns[key], fitted.varm[f"{key}_z"]
    genes = np.flatnonzero(~np.isnan(z).any(axis=1))
    batches = datasets(adata, settings.batch_key)
    batch = pd.Index(record["batches"]).get_indexer(batches.names)[batches.codes]
    matrix = read_rows(find_matrix(adata, settings.layer), slice(None), genes)
    z, beta = z[genes] * record["z_scale"], fitted.obsm[f"{key}_beta"] / record["z_scale"]
    state = State(
        z=z,
        step_size=np.ones(len(genes)),
        information=np.zeros(0),
        dispersion=fitted.varm[f"{key}_dispersion"][genes].T,
        strength=record["penalty_strength"],
        penalty_slope=np.zeros(z.shape[1]),
        alpha=fitted.obs[f"{key}_alpha"].to_numpy(),
        beta=beta,
        damping=np.zeros(len(beta)),
        free=np.append(True, z.any(axis=0)),
    )
    return Counts(matrix, batch, backend_for(settings), whole=True), state
