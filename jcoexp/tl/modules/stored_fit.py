"""A stored scLM result as the settings, counts and state that it was fitted with."""

import json
from collections import OrderedDict
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get
from jcoexp._adata.cohorts import covariates_of, read_counts
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.record import open_record, slot
from jcoexp._adata.samples import read_samples
from jcoexp.devices import read_rows
from jcoexp.errors import InputError
from jcoexp.io.fingerprint import fingerprint
from jcoexp.options import SclmOptions
from jcoexp.progress import backend_for
from jcoexp.sclm import EM, Counts, Parameters, State
from jcoexp.sclm.inference.algorithm import from_options
from jcoexp.sclm.model import BUILT_IN, parts
from jcoexp.sclm.validation import state_at

STRUCTURED = {
    *BUILT_IN,
    "grouping",
    "penalty_strength",
    "genes",
    "covariates",
    "module_range",
    "checkpoint",
}
"""The settings that may be stored as JSON."""
MAX_REMEMBERED = 256

_remembered: OrderedDict[str, dict[str, Any]] = OrderedDict()


def remember_parts(settings: SclmOptions) -> dict[str, str]:
    """Keep the parts that were given as objects, which no record can hold. Returns what names them."""
    given = {name: getattr(settings, name) for name in BUILT_IN}
    given = {name: spec for name, spec in given.items() if not isinstance(spec, str | None)}
    if not given:
        return {}
    name = fingerprint(parts(settings)).digest or f"object {id(given)}"
    _remembered[name] = given
    if len(_remembered) > MAX_REMEMBERED:
        _remembered.popitem(last=False)
    return {"parts": name}


def stored_settings(adata: ad.AnnData, key: str, given: dict[str, Any]) -> SclmOptions:
    """The settings of a fit, with some replaced by the ``given`` ones."""
    record = open_record(adata, key, "sclm")  # perhaps with another version's options
    stored = {k: v for k, v in record["settings"].items() if k in SclmOptions.model_fields}
    for name in stored.keys() & STRUCTURED:
        if isinstance(stored[name], str) and stored[name].startswith(("[", "{", '"')):
            stored[name] = json.loads(stored[name])
    stored |= _remembered.get(record.get("parts", ""), {}) | given
    try:
        settings = SclmOptions.parse({"batch_key": None} | stored | {"key_added": key})
        parts(settings)
    except InputError as error:
        raise InputError(
            f"{error} A part that another process gave as an object must be passed again."
        ) from error
    return settings


def analysed_genes(fitted: ad.AnnData, settings: SclmOptions) -> np.ndarray:
    return np.flatnonzero(get.modules(fitted, settings.key_added)["analysed"])


def restored(
    adata: ad.AnnData, new: np.ndarray | None, fitted: ad.AnnData, settings: SclmOptions
) -> tuple[EM, Counts, State]:
    """The stored fit as a state: of its own cells, or of the ``new`` ones at the mean β."""
    key, backend, genes = (
        settings.key_added,
        backend_for(settings),
        analysed_genes(fitted, settings),
    )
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
    z = z if settings.constraint is None else stored("position")
    algorithm = from_options(z.shape[1], settings)
    learned = {
        part: {
            k: np.asarray(record.get("learned", {}).get(part, {}).get(k, v))
            for k, v in first.items()
        }
        for part, first in algorithm.model.first_options(z.shape[1], float).items()
    }
    return algorithm, counts, state_at(counts, parameters, z, strength, learned)
