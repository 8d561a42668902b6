"""Which normaliser ``jx.tl.cssn`` applies, and what it is given."""

import logging
from dataclasses import replace
from typing import Any

import anndata as ad
import numpy as np

from jcoexp._adata.contents import sample_cells, sample_of
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.matrices import Linked
from jcoexp._adata.values import Values, not_counts, size_factors
from jcoexp.cssn import METHODS, NORMALIZERS, Expression
from jcoexp.cssn.normalize import (
    Cells,
    Normalization,
    RawTissue,
    as_given,
    cpm,
    residuals,
    standardized,
)
from jcoexp.cssn.normalize.fitting import without_trends
from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import Backend, Blocks, Matrix, in_memory
from jcoexp.errors import InputError
from jcoexp.options import Part
from jcoexp.options.cssn import TissueOptions

log = logging.getLogger("jcoexp")

NAMES: dict[Any, str] = {as_given: "none", cpm: "log2(1 + CPM)", residuals: "Pearson residuals"}
MAX_COVARIATES = 100


def choose_normalizer(values: Values, settings: TissueOptions) -> Part:
    """The one that ``settings`` name, or that suits the values."""
    chosen, key = settings.normalize, settings.size_factor_key
    if chosen == "auto":
        if settings.adaptive and values.contents.from_counts and values.flaw:
            raise not_counts(values, "pass normalize='none' to analyse the values as they are")
        counts = values.contents.from_counts if settings.adaptive else values.raw_counts
        chosen = (
            METHODS["adaptive" if settings.adaptive else "paper"].normalize if counts else "none"
        )
    part = Part.resolve(chosen, NORMALIZERS, "normalize")
    if part.function is as_given and key is not None:
        raise InputError(
            f"size_factor_key={key!r} would have no effect, because {values.name} is used as "
            "it is. Pass normalize='residuals' or 'cpm', or leave the size factors out."
        )
    if part.function in {cpm, residuals}:
        if values.lowest < 0:
            raise InputError(
                f"normalize={part.short_name!r} needs counts, but {values.name} has negative values."
            )
        log.info(f"{values.name} holds counts, which are analysed as {NAMES[part.function]}.")
    if part.function is cpm and settings.covariates:
        raise InputError("covariates do not work on log2(1 + CPM). Pass normalize='residuals'.")
    return part


def normalized(
    normalizer: Part,
    *,
    adata: ad.AnnData,
    values: Values,
    genes: np.ndarray,
    types: np.ndarray,
    slices: np.ndarray,
    observed: np.ndarray,
    draw: np.ndarray,
    settings: TissueOptions,
    backend: Backend,
    coordinates: np.ndarray | None,
    local: bool,
) -> tuple[Streamed, Sample]:
    """Those ``genes`` of ``values``, standardised, and the sample of cells that a fit may hold.

    With ``local``, as the tests of edges need, values that are not counts lose their trends too.
    """
    depth, own_depth = values.totals, settings.size_factor_key is None
    if settings.size_factor_key is not None:
        factors = size_factors(adata, settings.size_factor_key, values)
        depth = factors * (depth.mean() / factors.mean())
    columns = Covariates.from_obs(adata.obs, settings.covariates, MAX_COVARIATES, "sample_key")
    covariates = columns.standardised.astype(np.float32) if columns.table.size else None
    centred = settings.adaptive and bool(slices.any())
    by_slice = normalizer.function is not cpm and (
        normalizer.function is not as_given or centred or covariates is not None
    )
    groups = type_slices(types, slices) if by_slice or local else types

    # The genes that make up most of a total are normalised too, whichever of them are analysed.
    fitted = genes
    if own_depth and len(genes) < adata.n_vars and normalizer.options.get("n_closure_genes"):
        abundance = np.sqrt(sample_of(values.matrix, _lowest(draw, adata.n_vars))).sum(axis=0)
        ranked = np.lexsort((adata.var_names, -abundance))
        fitted = np.union1d(genes, ranked[: normalizer.options["n_closure_genes"]])
    sample = Sample.stratified(types, observed, draw, len(fitted))
    blocks = Blocks(_columns(values, fitted, backend), groups, backend)
    source = RawTissue(
        blocks,
        types,
        depth,
        own_depth,
        covariates,
        centred,
        settings.adjustments,
        observed,
        draw,
        sample,
        coordinates,
    )
    cells, model = normalizer(source)
    if local and cells.patch is None and model.rate is None:
        cells, model = _detrended(source, cells, model)
    model = standardized(source, cells, model)
    if len(fitted) > len(genes):
        blocks = Blocks(_columns(values, genes, backend), groups, backend)
        model = model.of_genes(np.searchsorted(fitted, genes))
    return Streamed(Expression(blocks.matrix, cells, model), blocks, observed), sample


def _detrended(
    source: RawTissue, cells: Cells, model: Normalization
) -> tuple[Cells, Normalization]:
    """Values less their trends or, if those are to stay, less the mean of each type and slice."""
    if "trend" in source.adjust and source.coordinates is not None:
        return without_trends(source, cells, model, residuals.__kwdefaults__["patch_size"])  # type: ignore[index]
    nowhere = replace(source, coordinates=np.zeros((len(source.types), 1)))
    return without_trends(nowhere, cells, model, len(source.types))


def _lowest(draw: np.ndarray, n_genes: int) -> np.ndarray:
    return np.sort(np.argsort(draw)[: len(sample_cells(len(draw), n_genes))])


def _columns(values: Values, genes: np.ndarray, backend: Backend) -> Matrix:
    if in_memory(values.matrix):
        return values.load(genes, backend.dtype, slice(None), copy=True)
    return Linked(values.matrix, genes)
