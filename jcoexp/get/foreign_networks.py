"""``jx.get.scored``: the usual queries on networks that another method made."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import positions
from jcoexp.errors import InputError
from jcoexp.get.network_queries import Networks
from jcoexp.options import DeviceOptions, takes
from jcoexp.pairs import Dense
from jcoexp.progress import backend_for


@takes(DeviceOptions)
def scored(
    adata: ad.AnnData, scores: Any, threshold: float, *, genes: Any = None, **options: Any
) -> Networks:
    """Networks whose edges are the ``scores`` that exceed ``threshold`` in size.

    ``scores`` is a `jcoexp.pairs.Source`, or a cells × genes × genes array from −1 to 1.
    ``genes`` are those that it has, if not all of ``adata``'s.
    """
    names = adata.var_names[positions(genes, adata.var_names, "genes")]
    if not hasattr(scores, "scorer"):
        scores, expected = np.asarray(scores), (adata.n_obs, len(names), len(names))
        if scores.shape != expected:
            raise InputError(f"The scores have shape {scores.shape}; they need {expected}.")
        if not max(scores.max(), -1.0 * scores.min()) <= 1.001:  # room for rounding
            raise InputError("Scores must be numbers from −1 to 1. Rescale them.")
        scores = Dense(scores)
    backend = backend_for(DeviceOptions.parse(options))
    return Networks(
        scores, pd.Series(range(len(names)), names), adata.obs.copy(), threshold, backend
    )
