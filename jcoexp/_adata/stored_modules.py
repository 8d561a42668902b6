"""scLM results in an AnnData. Genes that were not analysed have missing values."""

from typing import TYPE_CHECKING, Any, cast

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.covariates import Covariates
from jcoexp.errors import InputError

if TYPE_CHECKING:
    from jcoexp.sclm import Choice, Modules

MEMBERSHIP = ("nearest", "strength", "hub_rank", "probability")
"""The columns of ``var`` that only the adaptive method writes, after its key."""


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
    adata: ad.AnnData,
    key: str,
    genes: np.ndarray,
    found: "Choice | Modules",
    covariates: Covariates,
    record: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """What to store. ``genes`` are the positions in ``adata`` of the fitted genes.

    What only the other method gives is None, and so is what came from earlier modules.
    """
    fit, names = found.fit, [f"M{number + 1}" for number in range(found.modules.max() + 1)]

    def of_all_genes(values: Any, fill: float = np.nan) -> np.ndarray:
        full = np.full((adata.n_vars, *np.shape(values)[1:]), fill)
        full[genes] = values
        return full

    def named(labels: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(of_all_genes(labels, -1), pd.Index(names, dtype=str))

    var: dict[str, Any] = dict.fromkeys(MEMBERSHIP) | {"acceptance": of_all_genes(fit.acceptance)}
    varm: dict[str, Any] = dict.fromkeys(
        ["intercept", "effects", "kme", "z_nonzero", "baseline"]
    ) | {
        "z": of_all_genes(fit.z / fit.scale),
        "z_sd": of_all_genes(fit.z_sd / fit.scale),
        "dispersion": of_all_genes(np.transpose(fit.parameters.dispersion)),
    }
    record = record | {
        "n_modules": len(names),
        "n_latent": int(fit.used.sum()),
        "status": fit.status,
        "objective": fit.objective,
        "acceptance": float(fit.acceptance.mean()),
        "penalty_strength": fit.penalty_strength,
        "log_likelihood": float(fit.log_likelihood),
        "learned": fit.learned,
        "z_scale": fit.scale,
        "bic": fit.bic,
        "choice": found.evidence,
    }
    # A constraint need not have an inverse, so where its chains stood is kept too.
    position = np.asarray(fit.state.shared.position)[:, : len(fit.used)]
    varm["position"] = of_all_genes(position) if "constraint" in record["settings"] else None
    usage = None
    if record["settings"]["method"] == "adaptive":
        found = cast("Modules", found)
        var |= {name: of_all_genes(getattr(found.membership, name)) for name in MEMBERSHIP}
        var["nearest"] = named(found.membership.nearest)
        varm["kme"] = of_all_genes(found.membership.kme) if names else None
        effects = np.asarray(fit.parameters.effects) / covariates.scale
        intercept = np.asarray(fit.parameters.intercept) - effects @ covariates.centre
        varm["intercept"] = of_all_genes(intercept.T)
        varm["effects"] = of_all_genes(effects) if effects.size else None
        record |= _about_modules(found, names)
        programs, used = found.programs, np.asarray(fit.used)
        labels = [f"P{number + 1}" for number in range(used.sum())]
        varm["z_nonzero"] = of_all_genes(fit.probability)
        varm["baseline"] = of_all_genes(programs.baseline[:, None])
        usage = pd.DataFrame(programs.usage[:, used], adata.obs_names, pd.Index(labels, dtype=str))
        record["programs"] = {
            "name": np.array(labels, object),
            "unit": (programs.unit * fit.scale)[used],
            "support": programs.support[used],
        }
        record["covariates"] = covariates.table.columns.to_numpy(object)
    return {
        "var": {module_column(key): named(found.modules)} | {f"{key}_{k}": var[k] for k in var},
        "varm": {f"{key}_{name}": values for name, values in varm.items()},
        "obs": {f"{key}_alpha": fit.parameters.alpha, f"{key}_cluster": None},
        "obsm": {f"{key}_beta": fit.parameters.beta * fit.scale, f"{key}_usage": usage}
        | dict.fromkeys([f"{key}_scores", f"{key}_umap"]),
        "uns": {key: record},
    }


def _about_modules(found: "Modules", names: list[str]) -> dict[str, Any]:
    modules = {"name": np.array(names, object)} | found.support._asdict()
    if found.stability is not None:
        modules["stability"] = found.stability
    kinds = {"genes": int, "cut": float, "evidence": float, "verdict": object}
    candidates: dict[str, np.ndarray] = {
        name: np.array([getattr(each, name) for each in found.candidates], kind)
        for name, kind in kinds.items()
    }
    return {"modules": modules, "candidates": candidates, "distinct": found.distinct}
