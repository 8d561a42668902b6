"""An AnnData as the checked, normalised tissue that CSSN and the tests of edges work on."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.columns import Labels, labels, name_fractions, require_key
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.normalization import NAMES, choose_normalizer, normalized
from jcoexp._adata.places import read_neighbourhoods, read_slices
from jcoexp._adata.values import read_values, require_some
from jcoexp.cssn import Neighbourhoods, Tissue
from jcoexp.cssn.priors.niche_size import SIZES, best_candidate
from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import Backend, require_memory
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions

GENE_LIMIT, GENE_FALLBACK = 6000, 500
"""The largest targeted panels pass whole. Of a transcriptome the paper kept 500 genes."""
MAX_GENES = np.iinfo(np.int16).max
SAMPLE_SEED = 2**31
"""Orders the cells of the fit's own samples. No user's seed is as large, so none splits alike."""


class Prepared(NamedTuple):
    """Standardised values, the positions of their genes, and what a record should say of them."""

    values: Streamed
    sample: Sample
    genes: np.ndarray
    draw: np.ndarray
    described: dict[str, Any]


class ReadTissue(NamedTuple):
    """A tissue, and what stays on the host beside it."""

    tissue: Tissue
    neighbourhoods: Neighbourhoods
    prepared: Prepared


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
    coordinates: np.ndarray | None = None,
    *,
    local: bool = False,
) -> Prepared:
    """Check the values, choose the genes, and normalise without the ``hidden`` cells' values.

    ``local`` is that of `normalized`.
    """
    search = settings.adaptive and settings.normalize != "none"
    values = read_values(adata, settings.layer, backend, search=search)
    require_some(values)
    normalizer = choose_normalizer(values, settings)
    genes = choose_genes(adata, values, settings, slices, limit=GENE_LIMIT, fallback=GENE_FALLBACK)
    n_genes, n_types = len(genes), int(types.max()) + 1
    if n_genes > MAX_GENES:
        raise InputError(f"CSSN takes at most {MAX_GENES:,} genes. Pass genes or n_top_genes.")
    working = (24 + n_types if settings.adaptive else 8) * n_genes**2
    require_memory(
        backend.dtype.itemsize * (n_types * (n_genes**2 + adata.n_obs) + working),
        f"Networks of {n_genes:,} genes in {n_types:,} cell types",
        "Pass genes or n_top_genes, or a cell_type_key with fewer types.",
    )

    draw = name_fractions(adata.obs_names, SAMPLE_SEED)
    streamed, sample = normalized(
        normalizer,
        adata=adata,
        values=values,
        genes=genes,
        types=types,
        slices=slices,
        observed=np.ones(adata.n_obs, bool) if hidden is None else ~hidden,
        draw=draw,
        settings=settings,
        backend=backend,
        coordinates=coordinates,
        local=local,
    )
    name = NAMES.get(normalizer.function, normalizer.name)
    return Prepared(streamed, sample, genes, draw, {"normalization": name, "source": values.layer})


def read_tissue(
    adata: ad.AnnData,
    settings: TissueOptions,
    backend: Backend,
    hidden: np.ndarray | None = None,
    *,
    local: bool = False,
) -> ReadTissue:
    """The tissue, whose values are streamed.

    ``local`` is that of `normalized`.
    """
    types = read_types(adata, settings.cell_type_key)
    coordinates, slices = read_slices(adata, settings)
    sizes = SIZES if settings.m_info == "auto" else [settings.m_info]
    candidates = [read_neighbourhoods(adata, settings, coordinates, slices, m) for m in sizes]
    prepared = prepare(
        adata, settings, types.codes, slices.codes, backend, hidden, coordinates, local=local
    )
    shares = [each.composition(types.codes, backend) for each in candidates]
    best, cells = 0, np.asarray(prepared.sample.cells)
    if len(candidates) > 1:
        sampled = (
            np.where(cells >= 0, types.codes[cells], -1),
            np.array([each[cells] for each in shares]),
        )
        with backend.active():
            best = int(best_candidate(*backend.cast((prepared.values[cells], *sampled))))
    prepared.described.update(
        types=np.array(types.names, object), slices=np.array(slices.names, object)
    )
    prepared.described.update({"sample_key": slices.key} if slices.key else {})
    tissue = Tissue.from_values(prepared.values, candidates[best], prepared.sample, shares[best])
    return ReadTissue(tissue, candidates[best], prepared)
