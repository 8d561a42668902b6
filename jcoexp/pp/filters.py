"""``jx.pp.prepare``: the papers' filters."""

import logging
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.columns import Labels, labels, positions, require_key
from jcoexp._adata.depth import remember_depth, whole_depth
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.matrices import find_matrix
from jcoexp._adata.samples import AUTO, read_samples
from jcoexp._adata.values import find_counts, read_values, recovered_totals
from jcoexp.devices import Backend, Matrix, dense, read_rows, row_spans
from jcoexp.errors import InputError, listing, suggestion
from jcoexp.io.controls import is_control
from jcoexp.options import ClusterOptions, DataOptions, PrepareOptions, takes
from jcoexp.pp.clusters import cluster

log = logging.getLogger("jcoexp")

STEPS = [name for name in PrepareOptions.model_fields if name not in ClusterOptions.model_fields]
STEPS.remove("sample_key")


@takes(PrepareOptions)
def prepare(adata: ad.AnnData, **options: Any) -> ad.AnnData:
    """Filter cells and genes, and cluster the cells if asked. ``adata`` is left as it is.

    Parameters
    ----------
    adata
        Cells × genes.
    **options
        The fields of `jcoexp.options.PrepareOptions`.

    Returns
    -------
    A copy in memory; or ``adata`` itself, if no step is asked for. What each step dropped is
    logged, and counted in ``uns["prepared"]``. Each cell's total over all genes is kept in
    ``obsm["jcoexp_depth"]``, where the methods find it, so dropping genes changes no depth.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=200, n_genes=20)
    >>> jx.pp.prepare(adata, min_cells_per_type=10, n_variable_genes=5).n_vars
    5
    """
    settings = PrepareOptions.parse(options)
    if not any(getattr(settings, step) for step in STEPS):
        return adata
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique", UserWarning)
        work = _Work(adata.to_memory(copy=True), settings)
        if settings.drop_controls:
            work.drop_genes("drop_controls", is_control(work.adata.var), "are controls")
        if settings.drop_genes:
            work.drop_genes(
                "drop_genes", _named(settings.drop_genes, work.adata.var_names), "are named"
            )
        _filter_cells(work, settings)
        _filter_genes(work, settings)
    work.adata.uns["prepared"] = dict(adata.uns.get("prepared", {})) | work.dropped
    return work.adata


def _named(names: list[str], genes: pd.Index) -> np.ndarray:
    """A mask of the genes with these names, in which * and ? are wildcards unless a gene has them."""
    patterns = [name for name in names if {"*", "?"} & {*name} and name not in genes]
    if exact := [name for name in names if name not in patterns]:
        positions(exact, genes.unique(), "genes")  # raises for an unknown name
    named = genes.isin(exact)
    for pattern in patterns:
        if not (matched := np.array([fnmatchcase(gene, pattern) for gene in genes])).any():
            raise InputError(
                f"drop_genes: no gene matches {pattern!r}. Upper and lower case differ."
            )
        named |= matched
    return named


class _Work:
    """The data so far, and how much each step dropped."""

    def __init__(self, adata: ad.AnnData, settings: PrepareOptions) -> None:
        self.adata, self.settings = adata, settings
        self.dropped: dict[str, int] = {}

    def drop_cells(self, step: str, bad: np.ndarray, reason: str) -> None:
        if self._report(step, bad, "cells", reason):
            self.adata = self.adata[~bad].copy()

    def drop_genes(self, step: str, bad: np.ndarray, reason: str) -> None:
        if not self._report(
            step, bad, "genes", f"that {reason}: {listing(self.adata.var_names[bad])}"
        ):
            return
        before, self.adata = self.adata, self.adata[:, ~bad].copy()
        if step != "drop_controls":  # background is no part of a cell's depth
            both = zip(*(self._all_totals(each) for each in (self.adata, before)), strict=False)
            remember_depth(self.adata, [(kept, whole_depth(before, whole)) for kept, whole in both])

    def _all_totals(self, adata: ad.AnnData) -> Iterator[np.ndarray]:
        for layer in [None] * (adata.X is not None) + [*filter(None, adata.layers)]:
            yield _totals(find_matrix(adata, layer))
        if (
            adata.X is not None
            and (totals := recovered_totals(adata, self.settings.layer)) is not None
        ):
            yield totals

    def drop_rare(self, step: str, groups: Labels, what: str) -> None:
        least = getattr(self.settings, step)
        rare = np.bincount(groups.codes) < least
        names = listing(np.array(groups.names)[rare])
        self.drop_cells(step, rare[groups.codes], f"of {what} with fewer than {least:,}: {names}")

    def types(self) -> Labels:
        return labels(self.adata.obs, self.settings.cell_type_key, "cell_type_key")

    def samples(self) -> Labels:
        samples = read_samples(self.adata, self.settings.sample_key or AUTO, "sample_key")
        return Labels(samples.codes, samples.names)

    def _report(self, step: str, bad: np.ndarray, what: str, reason: str) -> bool:
        if bad.all():
            setting = getattr(self.settings, step)
            raise InputError(f"{step}={setting} would drop all {len(bad):,} {what}. Relax it.")
        self.dropped[step] = int(bad.sum())
        if bad.any():
            log.warning(f"Dropped {bad.sum():,} of {len(bad):,} {what} {reason}.")
        return bool(bad.any())


def _filter_cells(work: _Work, settings: PrepareOptions) -> None:
    key = settings.cell_type_key
    if settings.drop_types or settings.drop_unlabelled:
        require_key(work.adata.obs, key, "cell_type_key", "adata.obs")
    if named := settings.drop_types:
        column = work.adata.obs[key].astype("string")
        present = list(column.dropna().unique())
        if absent := [name for name in named if name not in present]:
            raise InputError(
                f"drop_types names {listing(absent)}, but obs[{key!r}] has "
                f"{listing(present, 20)}.{suggestion(absent[0], present)}"
            )
        work.drop_cells("drop_types", column.isin(named).to_numpy(), f"labelled {listing(named)}")
    if settings.drop_unlabelled:
        blank = work.adata.obs[key].astype("string").fillna("").str.strip() == ""
        work.drop_cells("drop_unlabelled", blank.to_numpy(bool), "with no label")
    if least := settings.min_counts_per_cell:
        depth = whole_depth(work.adata, _totals(find_counts(work.adata, settings.layer)))
        work.drop_cells("min_counts_per_cell", depth < least, f"with a total below {least:g}")
    if settings.min_cells_per_sample:
        work.drop_rare("min_cells_per_sample", work.samples(), "samples")
    if settings.cluster:
        cluster(
            work.adata, **{name: getattr(settings, name) for name in ClusterOptions.model_fields}
        )
    if settings.min_cells_per_type:
        work.drop_rare("min_cells_per_type", work.types(), "types")


def _filter_genes(work: _Work, settings: PrepareOptions) -> None:
    if least := settings.min_cells_per_gene:
        (found,) = _detections(work.adata, settings.layer, np.zeros(work.adata.n_obs, int))
        work.drop_genes("min_cells_per_gene", found < least, f"are in fewer than {least:,} cells")
    if settings.detected_in_every_type:
        absent = (_detections(work.adata, settings.layer, work.types().codes) == 0).any(axis=0)
        work.drop_genes("detected_in_every_type", absent, "are zero throughout a type")
    if wanted := settings.n_variable_genes:
        adata = work.adata
        groups = work.samples().codes
        values = read_values(adata, settings.layer, Backend.from_options())
        kept = choose_genes(adata, values, DataOptions(n_top_genes=wanted), groups)
        work.drop_genes("n_variable_genes", ~np.isin(np.arange(adata.n_vars), kept), "vary least")


def _detections(adata: ad.AnnData, layer: str | None, groups: np.ndarray) -> np.ndarray:
    """Groups × genes: the number of cells in which a gene is not zero."""
    matrix = find_counts(adata, layer)
    members = sparse.csc_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    counts = np.zeros((members.shape[0], adata.n_vars))
    for rows in row_spans(matrix):
        counts += dense(members[:, rows] @ (read_rows(matrix, rows) != 0), float)
    return counts


def _totals(matrix: Matrix) -> np.ndarray:
    """Missing values count as zero, so that dropping their gene leaves a finite depth."""
    totals = np.empty(matrix.shape[0])
    for rows in row_spans(matrix):
        block = read_rows(matrix, rows).astype(float)
        np.nan_to_num(block.data if sparse.issparse(block) else block, False, posinf=0, neginf=0)
        totals[rows] = block.sum(axis=1)
    return totals
