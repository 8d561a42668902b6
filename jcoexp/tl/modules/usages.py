"""``jx.tl.score_programs``."""

import logging
from typing import Any

import anndata as ad
import jax
import numpy as np
import pandas as pd

from jcoexp._adata.cohorts import read_counts
from jcoexp._adata.columns import labels, numbers
from jcoexp._adata.record import slot, store
from jcoexp._adata.samples import read_samples
from jcoexp._adata.values import size_factors
from jcoexp.devices import read_rows
from jcoexp.errors import InputError, listing
from jcoexp.get.program_table import some_programs
from jcoexp.options import SclmOptions, takes
from jcoexp.options.new_data import UsageOptions
from jcoexp.progress import backend_for
from jcoexp.sclm import Counts, Parameters, State
from jcoexp.sclm.inference.cell_step import update_cells
from jcoexp.sclm.inference.initial import penalised
from jcoexp.sclm.model import Model
from jcoexp.sclm.programs import with_dataset_shifts
from jcoexp.sclm.validation import fit_cells, state_at
from jcoexp.tl.inputs import opened
from jcoexp.tl.modules.scores import coverage_of, membership
from jcoexp.tl.modules.stored_fit import analysed_genes, stored_settings

log = logging.getLogger("jcoexp")

UNUSED_PARTS = {"sampler": "hmc", "prior": "auto", "constraint": None}
"""These only move z, which is held at its stored and already constrained value."""


@takes(UsageOptions)
def score_programs(adata: ad.AnnData, fitted: Any, **options: Any) -> pd.DataFrame:
    """Fit the usage of each program of a fit in new cells, or in bulk samples of counts.

    z is held, and genes are matched by name. Each new dataset gets its own θ and γ, and each cell
    its α and β. The part of a dataset's departure from the fit's baseline that lies along a program
    is added to its cells' usage, so a treated sample can be compared with the fit's own. A change
    of platform can move that part too; it does not change the order of one dataset's cells.

    Parameters
    ----------
    adata
        The counts to score. They may hold only some of the fit's genes.
    fitted
        An AnnData, or its file, with a result of the default ``jx.tl.sclm``.
    **options
        The fields of `jcoexp.options.new_data.UsageOptions`.

    Returns
    -------
    The coverage, a row a program: its member ``genes``, those ``found`` here and detected, and
    their share.

    ``obsm["sclm_usage"]``
        A DataFrame, cells × programs, in the fit's units. A program with no gene here is NaN.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_cells=100, n_genes=60, n_modules=2, strength=1)
    >>> new = adata[:100].copy()
    >>> jx.tl.sclm(adata)
    >>> jx.tl.score_programs(new, adata)["coverage"].tolist()
    [1.0, 1.0]
    >>> new.obsm["sclm_usage"].shape
    (100, 2)
    """
    settings = UsageOptions.parse(options | {"fitted": fitted})
    fitted, key = opened(fitted), settings.key_added or settings.key
    some_programs(fitted, settings.key)
    if key in adata.uns and not _same_fit(adata, key, fitted, settings.key):
        raise InputError(
            f"adata.uns[{key!r}] holds another result, whose usages would be replaced. Pass "
            "key_added= with another name."
        )
    usage, coverage = program_usages(adata, fitted, settings)
    store(adata, {"obsm": {f"{key}_usage": usage}}, copy=False)
    return coverage


def program_usages(
    adata: ad.AnnData, fitted: ad.AnnData, settings: UsageOptions, *, shrink: bool = True
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cells × programs, and the programs' coverage. Without ``shrink``, β has no penalty."""
    key, programs = settings.key, some_programs(fitted, settings.key)
    record, backend = fitted.uns[key], backend_for(settings)
    fit = stored_settings(fitted, key, UNUSED_PARTS)
    own = key in adata.uns and _same_fit(adata, key, fitted, key)
    reading = {
        "layer": settings.layer or (fit.layer if own else None),
        "assume_counts": settings.assume_counts or (own and fit.assume_counts),
    }
    values = read_counts(adata, fit.replace(**reading), backend)
    batch = _datasets(adata, settings, fit, own)

    lists = programs.members()
    membership(adata, {"analysed": programs.loadings.index.tolist()})
    columns = adata.var_names.get_indexer(programs.loadings.index)
    matrix = read_rows(values.matrix, slice(None), columns[columns >= 0])
    detected = np.asarray(matrix.sum(axis=0)).ravel() > 0
    genes = analysed_genes(fitted, fit)[columns >= 0][detected]
    member = np.column_stack([fitted.var_names[genes].isin(each) for each in lists.values()])
    coverage = coverage_of(lists, member).rename_axis("program")
    seen = ((coverage["found"] > 0) | (coverage["genes"] == 0)).to_numpy()
    if not seen.any() or len(genes) < seen.sum() + 2:
        raise InputError(
            f"These data detect {len(genes):,} of the fit's {len(columns):,} genes, of which "
            f"{member.any(axis=1).sum():,} are in a program. That is too few to fit usages: use "
            "jx.tl.score_modules, or data with more genes."
        )

    def stored(name: str) -> np.ndarray:
        return np.asarray(slot(fitted, "varm", f"{key}_{name}", "sclm"))[genes]

    covariates = _covariates(adata, fitted, fit)
    effects = stored("effects") if covariates.size else np.zeros((len(genes), 0))
    matrix = matrix if detected.all() else matrix[:, detected]
    counts = Counts(matrix, batch, backend, covariates=covariates, whole=True)
    column = settings.size_factor_key or (fit.size_factor_key if own else None)
    factors = None if column is None else size_factors(adata, column, values)
    scale = np.asarray(record["z_scale"])
    z = stored("z") * scale * seen
    state = _first_state(counts, z, stored("dispersion"), effects, factors, record)

    model = Model.from_options(fit).with_covariates(effects.shape[1])
    cells, shared = _fitted_state(model, counts, state, shrink)
    found = Parameters(
        cells.alpha, cells.beta[:, : z.shape[1]], shared.dispersion, shared.intercept
    )
    beta = with_dataset_shifts(found, z, batch, stored("baseline")[:, 0])
    usage = np.where(seen, beta * scale / np.asarray(record["programs"]["unit"]), np.nan)
    return pd.DataFrame(usage, adata.obs_names, programs.loadings.columns), coverage


def _same_fit(adata: ad.AnnData, key: str, fitted: ad.AnnData, fitted_key: str) -> bool:
    """Whether two records are of one fit. The units of its programs are as good as a checksum."""
    record, unit = adata.uns[key], fitted.uns[fitted_key]["programs"]["unit"]
    return hasattr(record, "get") and np.array_equal(record.get("programs", {}).get("unit"), unit)


def _datasets(adata: ad.AnnData, settings: UsageOptions, fit: SclmOptions, own: bool) -> np.ndarray:
    """Each cell's dataset. In the fit's own cells they are by default those of the fit."""
    column = fit.batch_key if own and settings.batch_key == "auto" else settings.batch_key
    taken = np.atleast_1d(fit.covariates or []).tolist()
    return read_samples(adata, column, "batch_key", ignore=taken, prefer=fit.batch_key).codes


def _covariates(adata: ad.AnnData, fitted: ad.AnnData, fit: SclmOptions) -> np.ndarray:
    """Cells × the fit's covariates, less their means in the fit, at which its baseline holds."""
    names = list(fitted.uns[fit.key_added].get("covariates", []))
    keys = np.atleast_1d(fit.covariates or []).tolist()

    def column(obs: pd.DataFrame, key: str, name: str) -> np.ndarray:
        if name == key:
            return numbers(obs, key, "covariates")
        codes, found = labels(obs, key, "covariates")
        return np.array([f"{key}={label}" == name for label in found])[codes]

    table = np.zeros((adata.n_obs, len(names)))
    for number, name in enumerate(names):
        key = name if name in keys else next(k for k in keys if name.startswith(f"{k}="))
        if key in adata.obs:
            table[:, number] = column(adata.obs, key, name) - column(fitted.obs, key, name).mean()
    if absent := [key for key in keys if key not in adata.obs]:
        log.warning(f"These data lack the covariates {listing(absent)}, which are not allowed for.")
    return table


def _first_state(
    counts: Counts,
    z: np.ndarray,
    dispersion: np.ndarray,
    effects: np.ndarray,
    factors: np.ndarray | None,
    record: dict[str, Any],
) -> State:
    """No cell uses a program, γ gives each dataset's mean counts, and θ is typical of the fit."""
    batch, n_batches = counts.all_batches, len(counts.batch_sizes)
    depth = counts.totals() if factors is None else factors
    sums = np.vstack([(batch == each).astype(float) @ counts.matrix for each in range(n_batches)])
    intercept = np.log((sums + 0.5) / np.bincount(batch, depth)[:, None])
    theta = np.tile(np.exp(np.median(np.log(dispersion), axis=1)), (n_batches, 1))
    beta = np.zeros((counts.n_cells, z.shape[1]))
    strength = np.full(n_batches, np.mean(record["penalty_strength"]))
    learned = {
        part: {name: np.asarray(value) for name, value in record["learned"].get(part, {}).items()}
        for part in ("likelihood", "prior")
    }
    parameters = Parameters(np.log(depth), beta, theta, intercept, effects)
    state = state_at(counts, parameters, z, strength, learned)
    state.shared.free[0] = factors is None  # type: ignore[index]
    return state


def _fitted_state(model: Model, counts: Counts, state: State, shrink: bool) -> State:
    """As in a fit, a first pass sets the median cell's β to zero and λ by the noise.

    λ is at most the fit's. It is less with fewer genes or counts, where that would zero most β.
    """
    most = state.shared.strength * shrink
    state = fit_cells(model, counts, state, new_datasets=True)
    with counts.backend.active():
        model, state = counts.backend.on_first((model, state))
        sums = counts.cohort({}).reduce(update_cells, model, state)[0]
        cells, shared = jax.device_get(penalised(model, state, sums, state.shared.strength, True))
    shared = shared._replace(strength=np.minimum(shared.strength, most))
    return fit_cells(model, counts, State(cells, shared), new_datasets=True)
