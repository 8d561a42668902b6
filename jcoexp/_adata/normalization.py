"""How ``jx.tl.cssn`` normalises its values."""

import logging
from dataclasses import replace

import anndata as ad
import numpy as np

from jcoexp._adata.covariates import Covariates
from jcoexp._adata.values import Values, not_counts, size_factors
from jcoexp.cssn import Expression, Neighbourhoods
from jcoexp.cssn.features import type_slices
from jcoexp.cssn.panel import LARGEST_PANEL, with_panel, with_steady_size
from jcoexp.cssn.residuals import Residuals, with_counts, with_means
from jcoexp.devices import Backend
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions

log = logging.getLogger("jcoexp")

NAMES = {"none": "none", "cpm": "log2(1 + CPM)", "residuals": "Pearson residuals"}
MOST_COVARIATES = 100


def normalization(values: Values, settings: TissueOptions) -> str:
    """Which of `NAMES` applies."""
    chosen: str = settings.normalize
    key = settings.size_factor_key
    if chosen == "auto" and not settings.adaptive:
        chosen = "cpm" if values.raw_counts else "none"
    elif chosen == "auto":
        if values.contents.from_counts and values.flaw:
            raise not_counts(values, "pass normalize='none' to analyse the values as they are")
        chosen = "residuals" if values.contents.from_counts else "none"
    if chosen == "none" and key is not None:
        raise InputError(
            f"size_factor_key={key!r} would have no effect, because {values.name} is used as "
            "it is. Pass normalize='residuals' or 'cpm', or leave the size factors out."
        )
    if chosen != "none" and values.lowest < 0:
        raise InputError(
            f"normalize={chosen!r} needs counts, but {values.name} has negative values."
        )
    if chosen == "cpm" and settings.covariates:
        raise InputError("covariates do not work on log2(1 + CPM). Pass normalize='residuals'.")
    if chosen != "none":
        log.info(f"{values.name} holds counts, which are analysed as {NAMES[chosen]}.")
    return chosen


def normalized(
    expression: Expression,
    kind: str,
    *,
    adata: ad.AnnData,
    values: Values,
    genes: np.ndarray,
    slices: np.ndarray,
    draw: np.ndarray,
    settings: TissueOptions,
    backend: Backend,
    around: Neighbourhoods | None,
) -> Expression:
    """``expression``, which holds those ``genes`` of ``values``, with its normalisation fitted."""
    depth = values.totals
    if settings.size_factor_key is not None:
        factors = size_factors(adata, settings.size_factor_key, values)
        depth = factors * (depth.mean() / factors.mean())
    if kind == "cpm":
        return replace(expression, depth=depth)

    columns = Covariates.of(adata.obs, settings.covariates, MOST_COVARIATES, "sample_key")
    covariates = columns.standardised.astype(np.float32) if columns.table.size else None
    observed = expression.observed
    centred = covariates is not None or (settings.adaptive and bool(slices.any()))
    if kind == "none" and not centred:
        return expression
    model = Residuals(type_slices(expression.types, slices), covariates=covariates)
    # A small panel's total is corrected with all its genes, whichever of them are analysed.
    panel = kind == "residuals" and settings.size_factor_key is None and values.own_totals
    panel &= adata.n_vars <= LARGEST_PANEL
    source = values.matrix if panel else expression.values
    if kind == "residuals":
        model = with_counts(replace(model, size=depth), source, observed, backend)
    if panel:
        model = with_counts(with_steady_size(model, source, backend), source, observed, backend)
    if centred:
        model = with_means(model, source, observed, backend)
    if panel:
        model = with_panel(model, source, expression.types, observed, draw, backend, around)
        model = model.of_genes(genes)
    return replace(expression, residuals=model)
