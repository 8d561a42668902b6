"""``jx.tl.sclm_held_out`` and ``jx.tl.sampler_diagnostics``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import name_fractions
from jcoexp.errors import InputError
from jcoexp.options import SclmOptions, takes
from jcoexp.sclm.validation import held_out_likelihood, mixing
from jcoexp.tl.modules.fit import sclm
from jcoexp.tl.modules.stored_fit import analysed_genes, restored, stored_settings


@takes(SclmOptions)
def sclm_held_out(adata: ad.AnnData, *, fraction: float = 0.2, **options: Any) -> float:
    """The mean log-probability of a count in cells that the fit did not see. Higher is better."""
    settings = SclmOptions.parse(options)
    held = name_fractions(adata.obs_names, settings.seed) >= 1 - fraction
    if held.all() or not held.any():
        raise InputError(f"fraction={fraction} must leave cells on both sides of the split.")
    fitted: Any = sclm(adata[~held], copy=True, **options)
    algorithm, counts, state = restored(adata, held, fitted, settings)
    half = name_fractions(fitted.var_names[analysed_genes(fitted, settings)], settings.seed)
    model = algorithm.model.with_covariates(counts.all_covariates.shape[1])
    return held_out_likelihood(model, counts, state, half < np.median(half))


def sampler_diagnostics(
    adata: ad.AnnData,
    *,
    key: str = "sclm",
    n_chains: int = 4,
    n_draws: int = 100,
    return_draws: bool = False,
    **parts: Any,
) -> pd.Series | tuple[pd.Series, np.ndarray]:
    """How well the fit's sampler mixes at the fitted parameters, over several new chains.

    Parameters
    ----------
    return_draws
        Also return the draws of z: chains × draws × analysed genes × latent, scaled as the stored z.
    **parts
        Parts to use in place of the fit's, such as ``sampler="nuts"``.

    Returns
    -------
    The median over genes and dimensions of the effective sample size and of R̂ (``ess``,
    ``r_hat``) and their worst values, with ``ess_per_second``, ``divergences`` and ``acceptance``.
    """
    if n_chains < 2 or n_draws < 4:
        raise InputError(f"n_chains={n_chains} and n_draws={n_draws} must be at least 2 and 4.")
    settings = stored_settings(adata, key, parts)
    chains = mixing(*restored(adata, None, adata, settings), n_chains, n_draws, settings.seed)
    statistics = pd.Series(chains.statistics)
    return (statistics, chains.draws / adata.uns[key]["z_scale"]) if return_draws else statistics
