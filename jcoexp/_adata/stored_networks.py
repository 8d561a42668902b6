"""CSSN results in an AnnData.

What belongs to a cell is in ``obsm`` and what belongs to a gene is in ``var``, so that both
follow any subsetting or reordering. What all cells share is in ``uns``, in the fit's own order.
"""

import re
import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.columns import require_none
from jcoexp._adata.matrices import Linked, find_matrix, row_checksums
from jcoexp._adata.record import open_record, slot
from jcoexp._adata.recovery import Recovered
from jcoexp.cssn import Expression, FactoredNetworks, Neighbourhoods
from jcoexp.cssn.normalize import Cells, Normalization
from jcoexp.devices import processes
from jcoexp.errors import InputError

AXES = ["x", "y", "z"]
SHARED = [field.name for field in fields(Normalization)]
OPTIONAL = ("errors", "expressed")
TABLES = {"covariates": "covariate", "foreign": "foreign"}
"""The terms that have several numbers a cell, and how their columns start."""


class StoredNetworks(NamedTuple):
    """A result, for the cells and genes that its AnnData has now."""

    networks: FactoredNetworks
    neighbourhoods: Neighbourhoods
    genes: pd.Series
    """Each remaining gene's position in the fit, by name."""
    complete: np.ndarray
    """For each slice, whether it still has exactly the cells that were fitted."""
    record: Mapping[str, Any]


def network_slots(
    adata: ad.AnnData,
    key: str,
    genes: np.ndarray,
    networks: FactoredNetworks,
    neighbourhoods: Neighbourhoods,
    record: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """What to store. ``genes`` are the positions in ``adata`` of the fitted genes."""
    expression, model = networks.expression, networks.expression.normalization
    stamp = 0
    for array in (model.mean, model.deviation, networks.components):
        stamp = zlib.crc32(np.ascontiguousarray(array).data, stamp)
    cells = {
        "fit": np.full(adata.n_obs, stamp, np.uint32),
        "position": np.arange(adata.n_obs),
        "slice": neighbourhoods.slices,
        "prior_strength": networks.prior_strength,
        **dict(zip(AXES, neighbourhoods.coordinates.T, strict=False)),
    }
    per_cell = {k: np.asarray(v) for k, v in expression.cells._asdict().items() if v is not None}
    for name, prefix in TABLES.items():
        columns = per_cell.pop(name, np.zeros((0, 0))).T
        cells |= {f"{prefix}{k}": column for k, column in enumerate(columns)}
    cells |= per_cell
    values = {f"{key}_values": expression.values}
    if isinstance(expression.values, Linked):
        own = row_checksums(expression.values, processes.own_rows(adata.n_obs))
        cells["checksum"], values = processes.gathered(own), {f"{key}_values": None}
        if isinstance(counts := expression.values.matrix, Recovered):
            cells["unit"], record = counts.units, record | {"log_base": counts.base}
    position = np.full(adata.n_vars, -1, np.int32)
    position[genes] = np.arange(len(genes))
    shared = {
        "fit": stamp,
        "genes": adata.var_names[genes].to_numpy(object),
        "components": networks.components,
        **{k: getattr(networks, k) for k in OPTIONAL if getattr(networks, k) is not None},
        **{k: np.asarray(getattr(model, k)) for k in SHARED if getattr(model, k) is not None},
        "neighbourhood": neighbourhoods.kind,
        "m_info": neighbourhoods.m_info,
        "radius": neighbourhoods.radius,
        "slice_sizes": np.bincount(neighbourhoods.slices),
    }
    return {
        "obsm": {
            f"{key}_cells": pd.DataFrame(cells, adata.obs_names),
            f"{key}_weights": networks.weights,
            f"{key}_connectivity": None,
            **values,
        },
        "obs": {f"{key}_foreign_share": per_cell.get("foreign_share")},
        "var": {f"{key}_gene": position},
        "uns": {key: record | shared},
    }


def load_networks(adata: ad.AnnData, key: str) -> StoredNetworks:
    """The result under ``key``."""
    record = open_record(adata, key, "cssn")
    cells, weights = (slot(adata, "obsm", f"{key}_{name}", "cssn") for name in ("cells", "weights"))
    require_none(
        cells["fit"].to_numpy() != record["fit"],
        adata.obs_names,
        "The stored networks belong to another fit",
        "Recompute with jx.tl.cssn.",
    )
    position = slot(adata, "var", f"{key}_gene", "cssn")
    genes = position[position >= 0].astype(int)
    if len(genes) < 2:
        raise InputError("Fewer than two of the fitted genes are left. Recompute with jx.tl.cssn.")

    column = {name: cells[name].to_numpy() for name in cells}
    if "checksum" in column:
        values = _linked(adata, position.to_numpy(), column, record)
    else:
        values = slot(adata, "obsm", f"{key}_values", "cssn")
        values = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
    networks = FactoredNetworks(
        _expression(values, column, record),
        np.asarray(weights),
        np.asarray(record["components"]),
        column["prior_strength"],
        **{name: np.asarray(record[name]) for name in OPTIONAL if name in record},
    )
    coordinates = np.column_stack([column[axis] for axis in AXES if axis in column])
    sizes = record["slice_sizes"]
    once = np.bincount(column["position"])[column["position"]] == 1
    complete = np.bincount(column["slice"][once], minlength=len(sizes)) == sizes
    neighbourhoods = Neighbourhoods(
        coordinates,
        column["slice"],
        np.asarray(record["radius"]),
        record["neighbourhood"],
        record["m_info"],
    )
    return StoredNetworks(networks, neighbourhoods, genes, complete, record)


def _expression(
    values: Any, column: dict[str, np.ndarray], record: Mapping[str, Any]
) -> Expression:
    terms: dict[str, Any] = {name: column[name] for name in Cells._fields if name in column}
    shared: dict[str, Any] = {name: np.asarray(record[name]) for name in SHARED if name in record}
    if "overdispersion" in shared:  # release 0.1.0 stored no compression, and always took 2
        shared.setdefault("compression", np.full_like(shared["overdispersion"], 2))
    for name, prefix in TABLES.items():
        if names := [each for each in column if re.fullmatch(rf"{prefix}\d+", each)]:
            terms[name] = np.column_stack([column[each] for each in names])
    return Expression(values, Cells(**terms), Normalization(**shared))


def _linked(
    adata: ad.AnnData, position: np.ndarray, cells: dict[str, np.ndarray], record: Mapping[str, Any]
) -> Any:
    columns = np.flatnonzero(position >= 0)
    if len(columns) != len(record["genes"]):
        raise InputError(
            "This result reads its values from the data, and some fitted genes were removed. "
            "Pass genes= to a query on the whole AnnData, or recompute with jx.tl.cssn."
        )
    matrix = find_matrix(adata, record.get("source", record["settings"].get("layer")))
    if "unit" in cells:
        matrix = Recovered(matrix, record["log_base"], cells["unit"])
    return Linked(matrix, columns[np.argsort(position[columns])], cells["checksum"])
