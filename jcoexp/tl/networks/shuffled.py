"""Shuffled controls: stored networks fitted again to values from which a signal was removed.

What is shuffled are the fit's own standardised values, so depth stays allowed for. Both controls
keep each gene's mean in every patch of neighbouring cells of one type, and so its trends in space.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from jcoexp import baselines, get
from jcoexp._adata.columns import require_key
from jcoexp._adata.stored_networks import load_networks
from jcoexp.cssn import PRIORS
from jcoexp.cssn.normalize.patches import find_patches
from jcoexp.devices import require_memory, spans
from jcoexp.errors import InputError
from jcoexp.options import CssnOptions
from jcoexp.options.analyses import DegreeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.fit import cssn

PATCH_SIZE = 24
"""The most cells in a patch, as in the default removal of trends."""
VALUES_A_BLOCK = 2**22
KEPT_SETTINGS = ("method", "neighbourhood", "radius", "graph_key", "precision", "progress")
CONTROLS = {"cells": "cells shuffled within types", "genes": "genes shuffled within patches"}


def shuffle_genes(
    values: Float[np.ndarray, "cells genes"],
    patches: Int[np.ndarray, " cells"],
    generator: np.random.Generator,
) -> Float[np.ndarray, "cells genes"]:
    """No co-expression: each gene is permuted on its own among the cells of each patch."""
    shuffled = np.empty_like(values)
    for cells in _members(patches):
        shuffled[cells] = generator.permuted(values[cells], axis=0)
    return shuffled


def shuffle_cells(
    values: Float[np.ndarray, "cells genes"],
    patches: Int[np.ndarray, " cells"],
    groups: Int[np.ndarray, " cells"],
    generator: np.random.Generator,
) -> Float[np.ndarray, "cells genes"]:
    """One network a group: its cells swap their whole residuals from their patches' means."""
    donors, shuffled = np.empty(len(values), int), np.empty_like(values)
    for cells in _members(groups):
        donors[cells] = generator.permutation(cells)
    member = sparse.csr_array((np.ones(len(values)), (patches, np.arange(len(values)))))
    means = (member @ values / np.bincount(patches)[:, None]).astype(values.dtype)
    for cells in _members(patches):
        residuals = values[donors[cells]] - means[patches[donors[cells]]]
        shuffled[cells] = means[patches[cells]] + residuals - residuals.mean(axis=0)
    return shuffled


def shuffled_degree(
    adata: ad.AnnData, control: str, threshold: float, settings: DegreeOptions
) -> pd.DataFrame:
    """Cells × genes: the degrees under one of the `CONTROLS`, or an error that says why not."""
    stored = load_networks(adata, settings.key)
    record, expression, around = stored.record, stored.networks.expression, stored.neighbourhoods
    n_cells, n_genes = expression.values.shape
    if not stored.complete.all():
        raise InputError("Cells were removed or repeated since the fit. Recompute with jx.tl.cssn.")
    if n_cells > settings.max_cells:
        raise InputError(f"{n_cells:,} cells are over max_cells={settings.max_cells}. Raise it.")
    options = {name: value for name, value in record["settings"].items() if name in KEPT_SETTINGS}
    prior, backend = _prior(record["settings"]), backend_for(CssnOptions.parse(options))
    subject = f"Shuffled values of {n_cells:,} cells × {n_genes:,} genes"
    require_memory(4 * backend.dtype.itemsize * n_cells * n_genes, subject, "Fit fewer genes.")

    # In the fit's own order, so that reordering the cells does not change the shuffle.
    order = np.argsort(adata.obsm[f"{settings.key}_cells"]["position"].to_numpy())
    blocks = spans(n_cells, max(VALUES_A_BLOCK // n_genes, 1))
    values = np.vstack([expression.standardized(order[block], backend) for block in blocks])
    types, slices = np.asarray(expression.cells.type)[order], around.slices[order]
    places, groups = around.coordinates[order], slices.astype(int) * len(record["types"]) + types
    patches, generator = (
        find_patches(places, groups, PATCH_SIZE),
        np.random.default_rng(settings.seed),
    )
    if control == "genes":
        values = shuffle_genes(values, patches, generator)
    else:
        values = shuffle_cells(values, patches, groups, generator)

    shuffled = ad.AnnData(values, obsm={"spatial": places})
    shuffled.obs.index = adata.obs_names[order]  # they decide the fit's folds
    shuffled.obs["cell_type"], shuffled.obs["slice"] = types, slices
    shuffled.obs["nu"] = stored.networks.prior_strength[order].astype(float) + n_genes + 1
    if around.kind == "graph":
        name = options["graph_key"]
        require_key(adata.obsp, name, "graph_key", "adata.obsp", "Put the fit's graph back.")
        shuffled.obsp[name] = sparse.csr_array(adata.obsp[name])[order][:, order]
    options |= {"prior": prior, "nu": "nu", "m_info": record["m_info"], "threshold": threshold}
    cssn(shuffled, normalize="none", sample_key="slice", **options)
    degree = get.networks(shuffled[:, stored.genes.to_numpy()]).degree(np.argsort(order))
    return degree.set_axis(stored.genes.index, axis=1).set_axis(adata.obs_names)


def _prior(settings: Mapping[str, Any]) -> Any:
    """The fit's prior, if it is jcoexp's own. Code that a file names is never imported."""
    text = str(settings["prior"])
    if "by_type:own_type" in text:
        return baselines.own_type
    if wgcna := re.search(r"<function type_overlap .*>, power=([\d.e+, \[\]-]+)\)", text):
        return {"name": baselines.type_overlap, "power": json.loads(wgcna[1])}
    prior = json.loads(text) if text.startswith("{") else text
    if (prior["name"] if isinstance(prior, dict) else prior) not in {"auto", *PRIORS}:
        raise InputError("The fit had a prior of your own, which cannot be fitted again from here.")
    return prior


def _members(labels: Int[np.ndarray, " cells"]) -> list[np.ndarray]:
    """The cells of each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
