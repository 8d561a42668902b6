"""``jx.tl.cssn``."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.columns import numbers
from jcoexp._adata.record import new_record, require_free, store
from jcoexp._adata.stored_networks import network_slots
from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn import PRIORS, FactoredNetworks, Neighbourhoods, calibration, fit
from jcoexp.cssn.threshold import threshold_at
from jcoexp.devices import Backend, small_blas
from jcoexp.options import CssnOptions, Part, takes
from jcoexp.progress import backend_for

PAPER_THRESHOLD = 0.1


@takes(CssnOptions)
def cssn(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Give every cell its own gene network (Yu and Luo, 2021).

    Expression x̃ᵢ, standardised within types, is N(0, Σᵢ). Σᵢ has an inverse-Wishart prior whose
    mean is Σₖ ωᵢₖ Cₖ. Under ``method="paper"`` the Cₖ are the types' covariances, and ωᵢ their
    shares of the cell's neighbours. By default both are learned, from how the products x̃_g x̃_h
    change with a cell's type, its neighbours' types and its place.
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
    built_in = PRIORS if settings.adaptive else PRIORS | {"auto": PRIORS["neighbourhood"]}
    prior = Part.resolve(settings.prior, built_in, "prior")
    nu = numbers(adata.obs, settings.nu, "nu") if isinstance(settings.nu, str) else settings.nu
    tissue, genes, described = read_tissue(adata, settings, backend, hidden)
    with small_blas(len(genes)):
        networks, threshold = fit(tissue, nu=nu, prior=prior), settings.threshold
        if settings.adaptive:
            networks = calibration.without_constant_genes(networks, tissue)
            sample = calibration.even_genes(networks)
            if nu is None:
                networks = calibration.with_learned_strength(networks, sample, tissue)
            if threshold is None:
                threshold = threshold_at(settings.fdr, networks, sample, tissue)
    threshold = PAPER_THRESHOLD if threshold is None else threshold
    record = new_record("cssn", settings, threshold=threshold, **described)
    return Fitted(genes, networks, tissue.neighbourhoods, record)
