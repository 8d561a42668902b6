"""``jx.tl.cssn``."""

import logging
from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp.cssn import PRIORS, Expression, FactoredNetworks, Neighbourhoods, fit
from jcoexp.devices import Backend, Matrix, in_memory, require_memory
from jcoexp.errors import InputError
from jcoexp.io.columns import labels, numbers
from jcoexp.io.matrices import Linked
from jcoexp.io.progress import backend_for
from jcoexp.io.record import new_record, require_free, store
from jcoexp.io.stored_networks import network_slots
from jcoexp.options import CssnOptions, Part, takes
from jcoexp.tl.genes import choose_genes
from jcoexp.tl.slices import read_slices
from jcoexp.tl.values import Values, read_values, size_factors

log = logging.getLogger("jcoexp")

PAPER_THRESHOLD = 0.1
GENE_LIMIT, GENE_FALLBACK = 6000, 500
"""The largest targeted panels pass whole. Of a transcriptome the paper kept 500 genes."""
MOST_GENES = np.iinfo(np.int16).max


@takes(CssnOptions)
def cssn(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Give every cell its own gene network (Yu and Luo, 2021).

    Expression x̃ᵢ, standardised within types, is N(0, Σᵢ). Σᵢ has an inverse-Wishart prior whose
    mean is Σₖ ωᵢₖ Σ̂ₖ: the types' covariances, weighted by their share of the cell's neighbours.
    An edge is a correlation of the posterior mean that exceeds the threshold in size.

    Parameters
    ----------
    adata
        Cells × genes, with coordinates and cell types.
    copy
        Return a copy that holds the result, and leave ``adata`` as it is.
    **options
        The fields of `jcoexp.options.CssnOptions`.

    Returns
    -------
    The result stays factored; query it with ``jx.get.networks(adata)``. It is stored in
    ``uns["cssn"]``, ``var["cssn_gene"]``, ``obsm["cssn_cells"]``, ``obsm["cssn_weights"]`` and
    ``obsm["cssn_values"]``. The last is a copy of the analysed values; those of a backed file
    are not copied, but checked whenever they are read.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.paper_tissue(n_cells=200, n_genes=20)
    >>> jx.tl.cssn(adata)
    >>> jx.get.networks(adata).degree().shape
    (200, 20)
    """
    settings = CssnOptions.parse(options)
    require_free(adata, settings.key_added, "cssn", copy)
    fitted = fit_networks(adata, settings, backend_for(settings))
    result = store(adata, network_slots(adata, settings.key_added, *fitted), copy)
    return result if copy else None


class Fitted(NamedTuple):
    """A result that is not stored yet."""

    genes: np.ndarray
    networks: FactoredNetworks
    neighbourhoods: Neighbourhoods
    record: dict[str, Any]


def fit_networks(
    adata: ad.AnnData, settings: CssnOptions, backend: Backend, hidden: np.ndarray | None = None
) -> Fitted:
    """Check the input and fit it, without the values of the ``hidden`` cells."""
    prior = Part.resolve(settings.prior, PRIORS, "prior")
    types = labels(adata.obs, settings.cell_type_key, "cell_type_key")
    coordinates, slices = read_slices(adata, settings)
    nu = numbers(adata.obs, settings.nu, "nu") if isinstance(settings.nu, str) else settings.nu
    values = read_values(adata, settings.layer, backend)
    depth = _depth(adata, values, settings)
    genes = choose_genes(
        adata, values, settings, slices.codes, limit=GENE_LIMIT, fallback=GENE_FALLBACK
    )
    _require_room(adata.n_obs, len(genes), len(types.names), backend.dtype)

    source: Matrix = Linked(values.matrix, genes)
    if in_memory(values.matrix):
        source = values.load(genes, backend.dtype, slice(None), copy=True)
    expression = Expression(source, types.codes, depth, hidden)
    neighbourhoods = Neighbourhoods.of(coordinates, settings.m_info, slices.codes)
    networks = fit(expression, neighbourhoods, nu=nu, prior=prior, backend=backend)

    record = new_record(
        "cssn",
        settings,
        threshold=PAPER_THRESHOLD if settings.threshold is None else settings.threshold,
        normalization="none" if depth is None else "log2(1 + CPM)",
        types=np.array(types.names, object),
        slices=np.array(slices.names, object),
    )
    return Fitted(genes, networks, neighbourhoods, record)


def _depth(adata: ad.AnnData, values: Values, settings: CssnOptions) -> np.ndarray | None:
    """Each cell's total over all genes, if the values are to be normalised."""
    key = settings.size_factor_key
    if settings.normalize == "none" or (settings.normalize == "auto" and not values.raw_counts):
        if key is not None:
            raise InputError(
                f"size_factor_key={key!r} would have no effect, because {values.name} is used as "
                "it is. Pass normalize='cpm' to normalise it, or leave the size factors out."
            )
        return None
    if values.lowest < 0:
        raise InputError(f"normalize='cpm' needs counts, but {values.name} has negative values.")
    log.info(f"{values.name} holds counts, which are analysed as log2(1 + CPM).")
    if key is None:
        return values.totals
    factors = size_factors(adata, key, values)
    return factors * (values.totals.mean() / factors.mean())


def _require_room(n_cells: int, n_genes: int, n_types: int, dtype: np.dtype) -> None:
    if n_genes > MOST_GENES:
        raise InputError(f"CSSN takes at most {MOST_GENES:,} genes. Pass genes or n_top_genes.")
    require_memory(
        dtype.itemsize * (n_types * (n_genes**2 + n_cells) + 8 * n_genes**2),
        f"Networks of {n_genes:,} genes in {n_types:,} cell types",
        "Pass genes or n_top_genes, or a cell_type_key with fewer types.",
    )
