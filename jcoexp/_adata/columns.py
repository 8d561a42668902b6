"""Checked access to the annotations of an AnnData. Each error names the cause and the fix."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import LAZY, InputError, listing, suggestion


class Labels(NamedTuple):
    """Each cell's label as a number from 0, and the names of the labels in use."""

    codes: np.ndarray
    names: list[str]


def require_key(keys: Iterable[Any], key: str, option: str, where: str, remedy: str = "") -> None:
    """Raise unless ``key``, the value of ``option``, is among the ``keys`` of ``where``."""
    present = [each for each in keys if each is not None]
    if key not in present:
        raise InputError(
            f"{option}={key!r} not found; {where} has {listing(present, 20)}."
            f"{suggestion(key, present)} {remedy or f'Pass the right name as {option}.'}"
        )


def require_none(bad: Any, names: pd.Index, problem: str, remedy: str) -> None:
    """Raise, with their number and first names, if any cells are ``bad``."""
    if bad.any():
        raise InputError(f"{problem} in {bad.sum():,} cells: {listing(names[bad])}. {remedy}")


def require_unique_genes(adata: ad.AnnData, subject: str = "adata") -> None:
    """Raise if two genes have one name."""
    if not adata.var_names.is_unique:
        repeated = adata.var_names[adata.var_names.duplicated()].unique()
        raise InputError(
            f"{subject} has {len(repeated):,} duplicate gene names: {listing(repeated)}. "
            "Call adata.var_names_make_unique(), or remove the copies."
        )


def labels(obs: pd.DataFrame, key: str, option: str) -> Labels:
    """A column of labels, in the order of its categories. Labels are compared as whole text."""
    if not isinstance(obs, pd.DataFrame):
        raise InputError(f"adata.obs is lazy. {LAZY}")
    require_key(obs, key, option, "adata.obs")
    codes, found = pd.factorize(obs[key], sort=True)
    texts = np.array([str(label) for label in found], object)
    blank = np.array([not text.strip() for text in texts] + [True])  # the last is for code −1
    require_none(blank[codes], obs.index, f"obs[{key!r}] has no label", "Label or remove them.")
    merged, names = pd.factorize(texts)
    return Labels(merged[codes].astype(np.int32), list(names))


def numbers(obs: pd.DataFrame, key: str, option: str) -> np.ndarray:
    """A column of finite numbers."""
    require_key(obs, key, option, "adata.obs")
    values = pd.to_numeric(obs[key], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    require_none(~np.isfinite(values), obs.index, f"obs[{key!r}] is no finite number", "Fix them.")
    return values


def name_fractions(names: pd.Index, seed: int) -> np.ndarray:
    """A uniform number in [0, 1) for each cell, set by its name and the seed alone."""
    hashes = pd.util.hash_array(names.to_numpy(object), hash_key=f"{seed:016d}", categorize=False)
    return (hashes >> np.uint64(11)) / 2**53


def as_coordinates(values: Any, names: pd.Index | None, subject: str) -> np.ndarray:
    """Two or three finite numbers a row, in float64."""
    try:
        array = np.array(values, np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} must be a dense array of numbers: {error}.") from error
    if array.ndim != 2 or array.shape[1] not in {2, 3}:
        raise InputError(f"{subject} has shape {array.shape}; it needs two or three columns.")
    names = pd.RangeIndex(len(array)) if names is None else names
    bad = ~np.isfinite(array).all(axis=1)
    require_none(bad, names, f"{subject} has NaN or infinity", "Place or remove them.")
    return array


def positions(selection: Any, names: pd.Index, what: str) -> np.ndarray:
    """The positions in ``names`` that names, positions, a mask or a slice select; None is all."""
    everything = np.arange(len(names))
    if selection is None or isinstance(selection, slice):
        return everything[selection or slice(None)]
    if isinstance(selection, pd.Series) and pd.api.types.is_bool_dtype(selection):
        selection = aligned(selection, names).fillna(False).to_numpy(bool)
    listed: Any = [selection] if np.isscalar(selection) else list(selection)
    kind = pd.api.types.infer_dtype(listed)
    if kind == "boolean":
        if len(listed) != len(names):
            raise InputError(f"The mask has {len(listed):,} values for {len(names):,} {what}.")
        return np.flatnonzero(listed)
    if kind in {"integer", "empty"}:
        index = np.array(listed, np.int64)
        if (outside := (index < -len(names)) | (index >= len(names))).any():
            raise InputError(f"Position {index[outside][0]} is outside the {len(names):,} {what}.")
        return everything[index]
    return _by_name(listed, names, what)


def aligned(column: pd.Series, names: pd.Index) -> pd.Series:
    """A column in the order of ``names``, if its index holds them all."""
    if column.index.equals(names) or not (
        column.index.is_unique and names.isin(column.index).all()
    ):
        return column
    return column.reindex(names)


def _by_name(wanted: list[Any], names: pd.Index, what: str) -> np.ndarray:
    index, missing = names.get_indexer_non_unique(pd.Index(wanted))
    if len(missing):
        absent = [wanted[k] for k in missing]
        hint = suggestion(absent[0], names[:50_000])
        raise InputError(f"Not among the {len(names):,} {what}: {listing(absent)}.{hint}")
    if len(index) > len(wanted):
        shared = names[names.duplicated()].intersection(wanted)
        raise InputError(f"Several {what} are named {listing(shared)}. Select them by position.")
    return index
