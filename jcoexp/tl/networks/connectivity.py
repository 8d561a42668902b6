"""``jx.tl.module_connectivity``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get, pairs
from jcoexp._adata.record import store
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.edges import ConnectivityOptions
from jcoexp.options.rewiring import RewiringOptions
from jcoexp.tl.inputs import lists_of, named_lists


@takes(ConnectivityOptions)
def module_connectivity(adata: ad.AnnData, modules: Any = None, **options: Any) -> pd.DataFrame:
    """How strongly each module's genes are wired together in each cell's own network.

    A module's score says where its genes are expressed; this says where they vary together.

    Returns
    -------
    Cells × modules, which is also stored as ``obsm["cssn_connectivity"]``. A module with fewer
    than two genes in the networks is NaN.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=300, n_genes=20)
    >>> jx.tl.cssn(adata)
    >>> jx.tl.module_connectivity(adata, {"mine": ["gene1", "gene2", "gene3"]}).shape
    (300, 1)
    """
    settings = ConnectivityOptions.parse(options)
    networks = get.networks(adata, settings.key)
    lists = given_modules(adata, modules, settings)
    members = memberships(lists, networks.genes, "jx.tl.cssn")
    sizes = members.sum(axis=1)
    used = members.any(axis=0)
    threshold = networks.threshold if settings.measure == "density" else None
    sums = pairs.set_sums(networks.sweep(used), np.arange(adata.n_obs), members[:, used], threshold)
    n_pairs = np.where(sizes > 1, sizes * (sizes - 1) / 2, np.nan).astype(sums.dtype)
    table = pd.DataFrame(sums / n_pairs, adata.obs_names, list(lists))
    store(adata, {"obsm": {f"{settings.key}_connectivity": table.copy()}}, copy=False)
    return table.rename_axis(table.index.name or "cell")


def given_modules(
    adata: ad.AnnData, modules: Any, settings: ConnectivityOptions | RewiringOptions
) -> dict[str, list[str]]:
    """The genes of each module: of ``modules`` or a file, or else of the fit in ``adata``."""
    if settings.list_file is None and (modules is None or isinstance(modules, ad.AnnData)):
        source: Any = adata if modules is None else modules
    else:
        source = named_lists(modules, settings.list_file)
    return lists_of(source, settings.modules_key, settings.use)


def memberships(lists: dict[str, list[str]], genes: pd.Index, chooser: str) -> np.ndarray:
    """Modules × genes. ``chooser`` is the function whose options decided the ``genes``."""
    members = np.array([genes.isin(each) for each in lists.values()], bool).reshape(-1, len(genes))
    if not (members.sum(axis=1) > 1).any():
        raise InputError(
            f"None of the {len(lists)} modules has two of the {len(genes):,} genes of "
            f"the networks. Check the genes' names, or pass genes= to {chooser}."
        )
    return members
