"""Where the cells are, in which slice, and next to which others."""

import logging
import re
from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, as_coordinates, labels, require_key
from jcoexp.cssn import Neighbourhoods
from jcoexp.errors import InputError, listing
from jcoexp.options.cssn import TissueOptions

log = logging.getLogger("jcoexp")

CROWDED = 8
"""Squares that hold this many times m_info cells no longer describe a cell's surroundings."""
SLICE_COLUMN = re.compile(
    r"(batch|sample|slice|section|slide|library|dataset|orig\.ident)(es|s)?"
    r"([ ._-]?(ids?|key|name|label|index|number))?",
    re.IGNORECASE,
)
LEAST_OVERLAP = 0.25
"""Along every axis, as a share of the narrower slice. Stitched fields of view overlap less."""


def read_slices(adata: ad.AnnData, options: TissueOptions) -> tuple[np.ndarray, Labels]:
    """Each cell's coordinates and slice."""
    key = options.spatial_key
    require_key(adata.obsm, key, "spatial_key", "adata.obsm")
    coordinates = as_coordinates(adata.obsm[key], adata.obs_names, f"obsm[{key!r}]")
    if options.sample_key is not None:
        if options.one_slice:
            raise InputError("sample_key and one_slice contradict each other. Pass one of them.")
        return coordinates, labels(adata.obs, options.sample_key, "sample_key")
    for column in () if options.one_slice else adata.obs:
        if SLICE_COLUMN.fullmatch(str(column)) and _overlap(coordinates, adata.obs[column]):
            raise InputError(
                f"obs[{column!r}] has groups ({listing(adata.obs[column].unique())}) whose "
                f"coordinates overlap, as those of separate slices do. Pass sample_key={column!r} "
                "to keep neighbours within each, or one_slice=True if this is one slice."
            )
    return coordinates, Labels(np.zeros(adata.n_obs, np.int32), ["all"])


def read_neighbourhoods(
    adata: ad.AnnData,
    options: TissueOptions,
    coordinates: np.ndarray,
    slices: Labels,
    m_info: float,
) -> Neighbourhoods:
    """The neighbourhoods that ``options`` ask for, at one value of m_info."""
    kind, radius, graph = options.neighbourhood, options.radius, None
    if radius is not None and kind in {"nearest", "graph"}:
        raise InputError(
            f"radius={radius:g} has no effect on neighbourhood={kind!r}. Leave it out."
        )
    if options.m_info == "auto" and (radius is not None or kind == "graph"):
        raise InputError("m_info='auto' has no effect on a given radius or graph. Leave it out.")
    if kind == "graph":
        remedy = "Build it with squidpy.gr.spatial_neighbors, or pass the right name as graph_key."
        require_key(adata.obsp, options.graph_key, "graph_key", "adata.obsp", remedy)
        graph = adata.obsp[options.graph_key]
    if kind == "auto":
        kind = "square" if radius is None else "radius"
    found = Neighbourhoods.of(
        coordinates, m_info, slices.codes, kind=kind, radius=radius, graph=graph
    )
    free = options.neighbourhood == "auto" and options.adaptive and radius is None
    if free and (size := found.typical_size()) > CROWDED * max(m_info, 1):
        log.info(f"Squares would hold {size:,.0f} cells, so the {m_info:g} nearest are used.")
        return replace(found, kind="nearest")
    return found


def _overlap(coordinates: np.ndarray, column: pd.Series) -> bool:
    """Whether the bounding boxes of any two groups of several cells overlap."""
    groups = pd.DataFrame(coordinates).groupby(pd.factorize(column)[0])
    several = groups.size().to_numpy() > 1
    low, high = groups.min().to_numpy()[several], groups.max().to_numpy()[several]
    for k in range(1, len(low)):
        shared = np.minimum(high[:k], high[k]) - np.maximum(low[:k], low[k])
        narrower = np.minimum((high - low)[:k], high[k] - low[k])
        if (shared >= LEAST_OVERLAP * narrower).all(axis=1).any():
            return True
    return False
