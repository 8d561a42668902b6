"""An AnnData as the checked, normalised tissue that CSSN and the tests of edges work on."""

from dataclasses import replace
from typing import NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.columns import Labels, labels, name_fractions, require_key
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.matrices import Linked
from jcoexp._adata.normalization import NAMES, normalization, normalized
from jcoexp._adata.places import read_neighbourhoods, read_slices
from jcoexp._adata.values import read_values, require_some
from jcoexp.cssn import Expression, Neighbourhoods, Tissue, calibration
from jcoexp.devices import Backend, Matrix, in_memory, require_memory, small_blas
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions

GENE_LIMIT, GENE_FALLBACK = 6000, 500
"""The largest targeted panels pass whole. Of a transcriptome the paper kept 500 genes."""
MOST_GENES = np.iinfo(np.int16).max
SAMPLE_SEED = 2**31
"""Orders the cells of the fit's own samples. No user's seed is as large, so none splits alike."""


class Prepared(NamedTuple):
    """Normalised values, and the positions of their genes."""

    expression: Expression
    genes: np.ndarray
    normalization: str
    draw: np.ndarray
    layer: str


def read_types(adata: ad.AnnData, key: str | None) -> Labels:
    """The cell types, or one type for all cells."""
    if key is None:
        return Labels(np.zeros(adata.n_obs, np.int32), ["all"])
    remedy = (
        "Pass the right name as cell_type_key. If there are no labels, pass cell_type_key=None, or "
        "make clusters by preparing with cluster=True."
    )
    require_key(adata.obs, key, "cell_type_key", "adata.obs", remedy)
    return labels(adata.obs, key, "cell_type_key")


def prepare(
    adata: ad.AnnData,
    settings: TissueOptions,
    types: np.ndarray,
    slices: np.ndarray,
    backend: Backend,
    hidden: np.ndarray | None = None,
    around: Neighbourhoods | None = None,
) -> Prepared:
    """Check the values, choose the genes, and normalise without the ``hidden`` cells' values.

    ``around`` is that of `with_panel`.
    """
    search = settings.adaptive and settings.normalize != "none"
    values = read_values(adata, settings.layer, backend, search=search)
    require_some(values)
    kind = normalization(values, settings)
    genes = choose_genes(adata, values, settings, slices, limit=GENE_LIMIT, fallback=GENE_FALLBACK)
    n_genes, n_types = len(genes), int(types.max()) + 1
    if n_genes > MOST_GENES:
        raise InputError(f"CSSN takes at most {MOST_GENES:,} genes. Pass genes or n_top_genes.")
    working = (40 if settings.adaptive else 8) * n_genes**2
    require_memory(
        backend.dtype.itemsize * (n_types * (n_genes**2 + adata.n_obs) + working),
        f"Networks of {n_genes:,} genes in {n_types:,} cell types",
        "Pass genes or n_top_genes, or a cell_type_key with fewer types.",
    )

    source: Matrix = Linked(values.matrix, genes)
    if in_memory(values.matrix):
        source = values.load(genes, backend.dtype, slice(None), copy=True)
    draw = name_fractions(adata.obs_names, SAMPLE_SEED)
    with small_blas(n_genes):
        expression = normalized(
            Expression(source, types, hidden=hidden),
            kind,
            adata=adata,
            values=values,
            genes=genes,
            slices=slices,
            draw=draw,
            settings=settings,
            backend=backend,
            around=around,
        )
    return Prepared(expression, genes, NAMES[kind], draw, values.layer)


def read_tissue(
    adata: ad.AnnData,
    settings: TissueOptions,
    backend: Backend,
    hidden: np.ndarray | None = None,
    *,
    local: bool = False,
) -> tuple[Tissue, np.ndarray, dict[str, object]]:
    """The tissue, the positions of its genes, and what a record should say of it.

    With ``local``, the values are normalised for comparing cells with their neighbours.
    """
    types = read_types(adata, settings.cell_type_key)
    coordinates, slices = read_slices(adata, settings)
    sizes = calibration.SIZES if settings.m_info == "auto" else [settings.m_info]
    candidates = [read_neighbourhoods(adata, settings, coordinates, slices, m) for m in sizes]
    around = candidates[0] if local else None
    prepared = prepare(adata, settings, types.codes, slices.codes, backend, hidden, around)
    tissue = Tissue.of(prepared.expression, candidates[0], backend, prepared.draw)
    if len(candidates) > 1:
        tissue = replace(tissue, neighbourhoods=calibration.best_of(candidates, tissue))
    names = {"types": np.array(types.names, object), "slices": np.array(slices.names, object)}
    described = {"normalization": prepared.normalization, "source": prepared.layer, **names}
    return tissue, prepared.genes, described | ({"sample_key": slices.key} if slices.key else {})
