"""Leaving out what is no cell or no gene. Each removal is logged, and listed in ``uns``."""

import logging

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import InputError, listing

log = logging.getLogger("jcoexp")


def leave_out_cells(adata: ad.AnnData, bad: np.ndarray, what: str) -> ad.AnnData:
    """``adata`` without some rows, which are added to ``uns["cells_left_out"]``."""
    if not bad.any():
        return adata
    return _noted(adata[~bad], "cells_left_out", adata.obs_names[bad], what)


def leave_out_features(adata: ad.AnnData, bad: np.ndarray, what: str) -> ad.AnnData:
    """``adata`` without some columns, which are added to ``uns["features_left_out"]``."""
    if not bad.any():
        return adata
    return _noted(adata[:, ~bad], "features_left_out", adata.var_names[bad], what)


def _noted(kept: ad.AnnData, key: str, names: pd.Index, what: str) -> ad.AnnData:
    if 0 in kept.shape:
        raise InputError(f"The data hold nothing but {what}: {listing(names)}.")
    log.warning(f"Left out {len(names):,} {what}: {listing(names)}.")
    result = kept.to_memory(copy=True)
    result.uns[key] = np.array([*result.uns.get(key, []), *names], object)
    return result
