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
from jcoexp._adata.frames import own_frames, stand_apart
from jcoexp._adata.samples import AUTO, FIELD, Samples, divides, read_samples
from jcoexp.cssn import Neighbourhoods
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions

log = logging.getLogger("jcoexp")

CROWDED = 8
"""Squares that hold this many times m_info cells no longer describe a cell's surroundings."""
GLOBAL_NAME = re.compile(r"(?=.*(global|fov|slide))(?!.*local).*", re.IGNORECASE)
"""Squidpy's ``spatial_fov``, spatialdata-io's ``global`` and CosMx's ``CenterX_global_px``."""


def read_places(adata: ad.AnnData, key: str, slices: Samples | None = None) -> np.ndarray:
    """Each cell's coordinates. Given the ``slices``, these are checked to span each of them."""
    require_key(adata.obsm, key, "spatial_key", "adata.obsm")
    places = as_coordinates(adata.obsm[key], adata.obs_names, f"obsm[{key!r}]")
    for column, fields in _fields(adata).items() if slices else ():
        assert slices is not None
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


def _fields(adata: ad.AnnData) -> dict[str, np.ndarray]:
    """The columns of fields of view, with their codes."""
    return {name: _codes(adata, name) for name in adata.obs if FIELD.fullmatch(str(name))}


def _codes(adata: ad.AnnData, column: str) -> np.ndarray:
    return pd.factorize(adata.obs[column], use_na_sentinel=False)[0]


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
    if options.one_slice and options.sample_key is not None:
        raise InputError("sample_key and one_slice contradict each other. Pass one of them.")
    if options.one_slice or options.sample_key is not None:
        slices = read_samples(adata, options.sample_key, "sample_key")
        return read_places(adata, options.spatial_key, slices), slices

    taken, fields = [options.cell_type_key, *(options.covariates or [])], _fields(adata)
    if fields and any(_global_places(adata)):  # SpatialData makes each field a region
        alike = [(name, _codes(adata, name)) for name in adata.obs]
        taken += [k for k, v in alike if any(np.array_equal(v, each) for each in fields.values())]
    slices = read_samples(adata, AUTO, "sample_key", places=places, ignore=taken)
    places = read_places(adata, options.spatial_key, slices)
    for column, codes in fields.items():
        if divides(codes, slices.codes) and stand_apart(places, codes, slices.codes):
            log.info(f"The fields of view in obs[{column!r}] do not touch, so each is a slice.")
            return places, read_samples(adata, column, "sample_key")
    return places, slices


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
    found = Neighbourhoods.from_coordinates(
        coordinates, m_info, slices.codes, kind=kind, radius=radius, graph=graph
    )
    free = options.neighbourhood == "auto" and options.adaptive and radius is None
    if free and (size := found.typical_size()) > CROWDED * max(m_info, 1):
        log.info(f"Squares would hold {size:,.0f} cells, so the {m_info:g} nearest are used.")
        return replace(found, kind="nearest")
    return found
