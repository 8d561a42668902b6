"""``jx.tl.sclm_held_out`` and ``jx.tl.sampler_diagnostics``."""

import json
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get
from jcoexp._adata.columns import name_fractions
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.record import open_record, slot
from jcoexp._adata.samples import read_samples
from jcoexp.devices import read_rows
from jcoexp.errors import InputError
from jcoexp.options import SclmOptions, takes
from jcoexp.progress import backend_for
from jcoexp.sclm import Counts, Model, Parameters
from jcoexp.sclm.state import State
from jcoexp.sclm.validation import held_out_likelihood, mixing
from jcoexp.tl.modules.fit import covariates_of, read_counts, sclm

STRUCTURED = {
    "likelihood",
    "penalty",
    "penalty_strength",
    "sampler",
    "prior",
    "genes",
    "covariates",
    "module_range",
    "checkpoint",
}
"""The settings that may be stored as JSON."""


@takes(SclmOptions)
def sclm_held_out(adata: ad.AnnData, *, fraction: float = 0.2, **options: Any) -> float:
    """The mean log-probability of a count in cells that the fit did not see. Higher is better."""
    settings = SclmOptions.parse(options)
    held = name_fractions(adata.obs_names, settings.seed) >= 1 - fraction
    if held.all() or not held.any():
        raise InputError(f"fraction={fraction} must leave cells on both sides of the split.")
    fitted: Any = sclm(adata[~held], copy=True, **options)
    model, counts, state = _restored(adata, held, fitted, settings)
    half = name_fractions(fitted.var_names[_analysed(fitted, settings)], settings.seed)
    return held_out_likelihood(model, counts, state, half < np.median(half))


def sampler_diagnostics(
    adata: ad.AnnData, *, key: str = "sclm", n_chains: int = 4, n_draws: int = 100
) -> pd.Series:
    """How well the fit's sampler mixes at the fitted parameters, over several new chains.

    Returns the median over genes and dimensions of the effective sample size and of R̂ (``ess``,
    ``r_hat``) and their worst values, with ``ess_per_second``, ``divergences`` and ``acceptance``.
    """
    if n_chains < 2 or n_draws < 4:
        raise InputError(f"n_chains={n_chains} and n_draws={n_draws} must be at least 2 and 4.")
    recorded = open_record(adata, key, "sclm")["settings"]  # perhaps with another version's options
    stored = {name: value for name, value in recorded.items() if name in SclmOptions.model_fields}
    for name in stored.keys() & STRUCTURED:
        if isinstance(stored[name], str) and stored[name].startswith(("[", "{", '"')):
            stored[name] = json.loads(stored[name])
    settings = SclmOptions.parse({"batch_key": None} | stored | {"key_added": key})
    model, counts, state = _restored(adata, None, adata, settings)
    return pd.Series(mixing(model, counts, state, n_chains, n_draws, settings.seed))


def _analysed(fitted: ad.AnnData, settings: SclmOptions) -> np.ndarray:
    return np.flatnonzero(get.modules(fitted, settings.key_added)["analysed"])


def _restored(
    adata: ad.AnnData, new: np.ndarray | None, fitted: ad.AnnData, settings: SclmOptions
) -> tuple[Model, Counts, State]:
    """The stored fit as a state: of its own cells, or of the ``new`` ones at the mean β."""
    key, backend, genes = settings.key_added, backend_for(settings), _analysed(fitted, settings)
    record = fitted.uns[key]
    column = record["settings"].get("batch_key") if len(record["batches"]) > 1 else None
    batches = read_samples(adata, column, "batch_key")
    if column is None:
        batches = batches._replace(names=list(record["batches"]))
    batch = pd.Index(record["batches"]).get_indexer(batches.names)[batches.codes]
    # A dataset that the fit never saw has no θ, so its cells cannot be predicted.
    cells = np.flatnonzero((batch >= 0) & (True if new is None else new))
    if not len(cells):
        raise InputError("None of these cells is of a dataset that was fitted.")
    present, batch = np.unique(batch[cells], return_inverse=True)
    table = covariates_of(adata, settings).table.iloc[cells]
    covariates = Covariates(table.reindex(columns=record.get("covariates", []), fill_value=0.0))

    def stored(name: str) -> np.ndarray:
        return np.asarray(slot(fitted, "varm", f"{key}_{name}", "sclm"))[genes]

    intercept = effects = None
    if settings.method == "adaptive":
        effects = stored("effects") if covariates.table.size else np.zeros((len(genes), 0))
        intercept = stored("intercept").T[present] + effects @ covariates.centre
        effects = effects * covariates.scale
    alpha = slot(fitted, "obs", f"{key}_alpha", "sclm").to_numpy()
    beta = slot(fitted, "obsm", f"{key}_beta", "sclm") / record["z_scale"]
    if new is None:
        alpha, beta = alpha[cells], beta[cells]
    else:
        alpha, beta = np.zeros(len(cells)), np.tile(beta.mean(axis=0), (len(cells), 1))

    source = settings.replace(layer=record.get("source", settings.layer))
    matrix = read_rows(read_counts(adata, source, backend).matrix, cells, genes)
    counts = Counts(matrix, batch, backend, covariates=covariates.standardised, whole=True)
    parameters = Parameters(alpha, beta, stored("dispersion").T[present], intercept, effects)
    z, strength = stored("z") * record["z_scale"], record["penalty_strength"][present]
    state = State.of(counts, parameters, z, strength, np.append(True, z.any(axis=0)))
    return backend.cast(Model.of(settings, counts.all_covariates.shape[1])), counts, state
