"""Joining several datasets by gene name."""

import logging
from collections.abc import Mapping

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels, require_unique_genes
from jcoexp._adata.samples import JOINED_BY
from jcoexp.errors import InputError, listing

log = logging.getLogger("jcoexp")


def combine(datasets: Mapping[str, ad.AnnData], *, batch_key: str = "batch") -> ad.AnnData:
    """Stack named datasets on the genes that all of them have, in the order of the first.

    ``obs[batch_key]`` names each cell's dataset, followed by its own batch where a dataset has
    several. The genes left out are logged, and listed in ``uns["genes_left_out"]``.
    """
    for name, adata in datasets.items():
        require_unique_genes(adata, f"Dataset {name!r}")
    parts = list(datasets.values())
    first, *others = (adata.var_names for adata in parts)
    shared = first[np.all([first.isin(names) for names in [first, *others]], axis=0)]
    if shared.empty:
        examples = "; ".join(f"{k!r} has {listing(v.var_names, 3)}" for k, v in datasets.items())
        raise InputError(f"No gene is in every dataset: {examples}. Use one kind of gene name.")

    cells = pd.Index(np.concatenate([adata.obs_names for adata in parts]))
    joined = ad.concat(
        {name: adata[:, shared] for name, adata in datasets.items()},
        join="outer",
        merge="same",
        index_unique=None if cells.is_unique else "-",
    )
    batches = [_batches(name, adata, batch_key) for name, adata in datasets.items()]
    joined.obs[batch_key] = pd.api.types.union_categoricals(batches)
    joined.uns[JOINED_BY] = batch_key
    if any("log1p" in adata.uns for adata in parts):
        joined.uns["log1p"] = {}
    # An outer join keeps every obs column, but would fill a layer that some lack with NaN.
    for slot in ("layers", "obsm"):
        for key in list(getattr(joined, slot)):
            if not all(key in getattr(adata, slot) for adata in parts):
                del getattr(joined, slot)[key]
    for key in joined.obs.columns[joined.obs.dtypes == object]:  # noqa: E721
        joined.obs[key] = joined.obs[key].map(str, na_action="ignore").astype("category")

    for key in ("cells_left_out", "features_left_out"):  # as the readers listed them
        if listed := [adata.uns[key] for adata in parts if key in adata.uns]:
            joined.uns[key] = pd.unique(np.concatenate(listed))

    left_out = first.append(others).difference(shared)
    joined.uns["genes_left_out"] = left_out.to_numpy(object)
    if len(left_out):
        log.warning(
            f"Left out {len(left_out):,} genes that are not in every dataset ({listing(left_out)}); "
            f"{len(shared):,} remain."
        )
    return joined


def _batches(name: str, adata: ad.AnnData, batch_key: str) -> pd.Categorical:
    if batch_key in adata.obs and adata.obs[batch_key].nunique() > 1:
        codes, own = labels(adata.obs, batch_key, "batch_key")
        return pd.Categorical.from_codes(codes, [f"{name}:{batch}" for batch in own])
    return pd.Categorical.from_codes(np.zeros(adata.n_obs, int), [name])
