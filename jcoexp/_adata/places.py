"""Where the cells are, in which slice, and next to which others."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import as_coordinates, require_key
from jcoexp._adata.frames import own_frames
from jcoexp._adata.samples import AUTO, Samples, read_samples
from jcoexp.cssn import Neighbourhoods
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions

log = logging.getLogger("jcoexp")

CROWDED = 8
"""Squares that hold this many times m_info cells no longer describe a cell's surroundings."""
FIELD_COLUMN = re.compile(r"(fov|field([ ._-]?of[ ._-]?view)?|tile)s?([ ._-]?(id|name))?", re.I)
GLOBAL_NAME = re.compile(r"(?=.*(global|fov|slide))(?!.*local).*", re.IGNORECASE)
"""Squidpy's ``spatial_fov``, spatialdata-io's ``global`` and CosMx's ``CenterX_global_px``."""


def read_places(adata: ad.AnnData, key: str, slices: Samples | None = None) -> np.ndarray:
    """Each cell's coordinates. Given the ``slices``, these are checked to span each of them."""
    require_key(adata.obsm, key, "spatial_key", "adata.obsm")
    places = as_coordinates(adata.obsm[key], adata.obs_names, f"obsm[{key!r}]")
    for column in adata.obs.columns if slices else ():
        assert slices is not None
        if not FIELD_COLUMN.fullmatch(str(column)):
            continue
        fields = pd.factorize(adata.obs[column], use_na_sentinel=False)[0]
        if not own_frames(places, fields, slices.codes):
            continue
        problem = f"obsm[{key!r}] is local to each field of view in obs[{column!r}]"
        for name, values in _global_places(adata):
            others = as_coordinates(values, adata.obs_names, name)
            if not own_frames(others, fields, slices.codes):
                log.info(f"{problem}, so the coordinates in {name} are used.")
                return others
        raise InputError(
            f"{problem}: the fields lie on top of each other. Put coordinates over the whole slice "
            f"in obsm and pass their name as spatial_key, or pass sample_key={column!r} to analyse "
            "each field as a slice."
        )
    return places


def _global_places(adata: ad.AnnData) -> Iterator[tuple[str, Any]]:
    for name, values in adata.obsm.items():
        if GLOBAL_NAME.fullmatch(name) and values.shape[1:] in {(2,), (3,)}:
            yield f"obsm[{name!r}]", values
    axes = [c for c in adata.obs if re.fullmatch(r"(center_?)?[xy]_global(_px)?", str(c), re.I)]
    if len(axes) == 2:
        yield f"obs[{sorted(axes)}]", adata.obs[sorted(axes)]


def read_slices(adata: ad.AnnData, options: TissueOptions) -> tuple[np.ndarray, Samples]:
    """Each cell's coordinates and slice."""
    places = read_places(adata, options.spatial_key)
    if options.one_slice:
        if options.sample_key is not None:
            raise InputError("sample_key and one_slice contradict each other. Pass one of them.")
        slices = Samples.single(adata.n_obs)
    else:
        key, taken = (
            options.sample_key or AUTO,
            [options.cell_type_key, *(options.covariates or [])],
        )
        slices = read_samples(adata, key, "sample_key", places=places, ignore=taken)
    return read_places(adata, options.spatial_key, slices), slices


def read_neighbourhoods(
    adata: ad.AnnData,
    options: TissueOptions,
    coordinates: np.ndarray,
    slices: Samples,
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
