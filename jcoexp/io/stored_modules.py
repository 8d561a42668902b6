"""scLM results in an AnnData. Genes that were not analysed have missing values."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import InputError
from jcoexp.sclm import Choice


def module_column(key: str) -> str:
    """The ``var`` column that holds the modules of the result under ``key``."""
    return "module" if key == "sclm" else f"{key}_module"


def require_free_column(adata: ad.AnnData, key: str) -> None:
    """Refuse to replace a column of modules that came from elsewhere."""
    if module_column(key) in adata.var and f"{key}_z" not in adata.varm:
        raise InputError(
            f"adata.var[{module_column(key)!r}] exists and is not a result of jcoexp. "
            "Rename it, or pass another key_added."
        )


def module_slots(
    adata: ad.AnnData, key: str, genes: np.ndarray, choice: Choice, record: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """What to store. ``genes`` are the positions in ``adata`` of the fitted genes."""

    def of_all_genes(values: Any, fill: float = np.nan) -> np.ndarray:
        full = np.full((adata.n_vars, *np.shape(values)[1:]), fill)
        full[genes] = values
        return full

    fit = choice.fit
    names = [f"M{number + 1}" for number in range(choice.modules.max() + 1)]
    shared = {
        "n_modules": len(names),
        "status": fit.status,
        "objective": fit.objective,
        "acceptance": float(fit.acceptance.mean()),
        "penalty_strength": fit.penalty_strength,
        "log_likelihood": fit.log_likelihood,
        "z_scale": fit.scale,
        "bic": fit.bic,
        "choice": choice.evidence,
    }
    return {
        "var": {
            module_column(key): pd.Categorical.from_codes(of_all_genes(choice.modules, -1), names),
            f"{key}_acceptance": of_all_genes(fit.acceptance),
        },
        "varm": {
            f"{key}_z": of_all_genes(fit.z / fit.scale),
            f"{key}_z_sd": of_all_genes(fit.z_sd / fit.scale),
            f"{key}_dispersion": of_all_genes(np.transpose(fit.parameters.dispersion)),
        },
        "obs": {f"{key}_alpha": fit.parameters.alpha},
        "obsm": {f"{key}_beta": fit.parameters.beta * fit.scale},
        "uns": {key: record | shared},
    }
