"""The record in ``adata.uns`` that every result has: its format, versions and settings."""

import json
import warnings
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import PurePath
from typing import Any

import anndata as ad
import pandas as pd

import jcoexp
from jcoexp.errors import InputError, listing
from jcoexp.options import Options

FORMAT_VERSION = 1
PACKAGES = ("jax", "jaxlib", "optax", "blackjax", "equinox", "numpy", "anndata")
LOOKALIKES = {ord("/"): "\N{DIVISION SLASH}", ord("\\"): "\N{SET MINUS}"}
JOINER = "\N{WORD JOINER}"


@cache
def versions() -> dict[str, str]:
    """The versions of jcoexp and of the packages that its numbers depend on."""
    found = {"jcoexp": jcoexp.__version__}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def new_record(kind: str, options: Options, **contents: Any) -> dict[str, Any]:
    """A record of plain values. Settings that are not scalars are JSON; None is left out."""
    settings = {
        name: value if isinstance(value, str | int | float) else json.dumps(value, default=_named)
        for name, value in options
        if value is not None
    }
    header = {"kind": kind, "format_version": FORMAT_VERSION, "versions": dict(versions())}
    return header | {"settings": settings} | contents


def _named(value: Any) -> str:
    if isinstance(value, PurePath):
        return value.as_posix()
    named = hasattr(value, "__qualname__")
    return f"{value.__module__}:{value.__qualname__}" if named else repr(value)


def is_record(entry: Any, kind: str) -> bool:
    """Whether an entry of ``uns`` is a result of that method."""
    return isinstance(entry, Mapping) and "format_version" in entry and entry.get("kind") == kind


def open_record(adata: ad.AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """The record under ``key``, if this version can read it."""
    record = adata.uns.get(key)
    if not is_record(record, kind):
        others = [name for name, entry in adata.uns.items() if is_record(entry, kind)]
        remedy = f"Pass key= one of {listing(others)}." if others else f"Run jx.tl.{kind} first."
        if not others and any(name.startswith(f"{key}_") for name in adata.obsm):
            remedy += " If these are parts of one fit, ad.concat keeps it with merge='same' and uns_merge='first'."
        raise InputError(f"adata.uns has no {kind} result under {key!r}. {remedy}")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"This result has format {record['format_version']}, from jcoexp "
            f"{record['versions']['jcoexp']}. This version reads up to {FORMAT_VERSION}: upgrade it."
        )
    return record


def slot(adata: ad.AnnData, attribute: str, name: str, kind: str) -> Any:
    """One stored part of a result."""
    if name not in getattr(adata, attribute):
        raise InputError(f"adata.{attribute}[{name!r}] is gone. Recompute with jx.tl.{kind}.")
    return getattr(adata, attribute)[name]


def require_free(adata: ad.AnnData, key: str, kind: str, copy: bool) -> None:
    """Refuse, before any work, a result that could not be stored or would replace other data."""
    if key in adata.uns and not is_record(adata.uns[key], kind):
        raise InputError(f"adata.uns[{key!r}] holds something else. Pass another key_added.")
    if adata.is_view and adata.isbacked and not copy:
        raise InputError("A view of a backed file cannot hold a result. Pass copy=True.")


def storable(name: str) -> str:
    """A user's name as a column of ``obsm``, which HDF5 and zarr make a part of a path."""
    reserved = name in {"", ".", "..", "_index", "zarr.json"} or name.startswith(("__", ".z"))
    return JOINER * reserved + name.translate(LOOKALIKES)


def as_named(table: pd.DataFrame) -> pd.DataFrame:
    """A stored table with the names that `storable` changed."""
    restored = {ord(new): old for old, new in LOOKALIKES.items()}
    return table.rename(columns=lambda name: name.removeprefix(JOINER).translate(restored))


def store(adata: ad.AnnData, slots: Mapping[str, Mapping[str, Any]], copy: bool) -> ad.AnnData:
    """Write a finished result, given as attribute → name → value, into ``adata`` or a copy.

    A value of None removes what an earlier result stored under that name.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ad.ImplicitModificationWarning)
        warnings.filterwarnings("ignore", "Observation names are not unique")
        if copy:
            adata = adata.to_memory(copy=True)
        for attribute, entries in slots.items():
            for name, value in entries.items():
                if isinstance(value, pd.DataFrame):
                    value = value.rename(columns=storable)
                if value is not None:
                    getattr(adata, attribute)[name] = value
                elif name in getattr(adata, attribute):
                    del getattr(adata, attribute)[name]
    return adata
