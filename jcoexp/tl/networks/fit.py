"""``jx.tl.cssn``."""

from functools import partial
from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.columns import numbers
from jcoexp._adata.record import new_record, require_free, store
from jcoexp._adata.stored_networks import network_slots
from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn import METHODS, PRIORS, FactoredNetworks, Neighbourhoods, by_fdr, estimate
from jcoexp.devices import Backend
from jcoexp.options import CssnOptions, Part, takes
from jcoexp.progress import backend_for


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


class Unstored(NamedTuple):
    """A result that is not stored yet."""

    genes: np.ndarray
    networks: FactoredNetworks
    neighbourhoods: Neighbourhoods
    record: dict[str, Any]


def fit_networks(
    adata: ad.AnnData, settings: CssnOptions, backend: Backend, hidden: np.ndarray | None = None
) -> Unstored:
    """Check the input and fit it, without the values of the ``hidden`` cells."""
    method = METHODS[settings.method]
    threshold: Any = settings.threshold
    nu: Any = settings.nu
    prior = Part.resolve(settings.prior, PRIORS | {"auto": method.prior}, "prior")
    if threshold is None and method.threshold is by_fdr:
        threshold = partial(by_fdr, fdr=settings.fdr)
    nu = numbers(adata.obs, nu, "nu") if isinstance(nu, str) else nu
    tissue, neighbourhoods, prepared = read_tissue(adata, settings, backend, hidden)
    with backend.active():
        fitted = estimate(tissue, method=method, prior=prior, nu=nu, threshold=threshold)
    expression = prepared.values.expression
    expressed = expression.expressed() if settings.adaptive else None
    networks = FactoredNetworks.from_fit(expression, fitted, backend, expressed)
    threshold = (
        round(float(fitted.threshold), 6) if settings.threshold is None else settings.threshold
    )
    record = new_record("cssn", settings, threshold=threshold, **prepared.described)
    return Unstored(prepared.genes, networks, neighbourhoods, record)
