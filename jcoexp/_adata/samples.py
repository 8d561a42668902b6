"""Which cells are of one sample: the one rule for slices, datasets and replicates."""

import logging
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels
from jcoexp._adata.frames import own_frames, stand_apart
from jcoexp._adata.record import is_record
from jcoexp.errors import InputError, listing

log = logging.getLogger("jcoexp")

AUTO = "auto"
JOINED_BY = "jcoexp_batch_key"
"""The entry of ``uns`` in which joining datasets names the column that tells them apart."""


def _column_name(nouns: str, more: str = "") -> re.Pattern[str]:
    """Names made of those nouns and of qualifiers, in any case and with any separators."""
    qualifier = rf"ids?|uuid|key|names?|labels?|index|number|numeric|num|no|code|\d+{more}"
    word = rf"(?:(?:{nouns})(?:es|s)?|{qualifier})[ ._-]?"
    return re.compile(rf"_?(?=.*(?:{nouns}))(?:{word})+", re.IGNORECASE)


SAMPLE = _column_name(
    "batch|sample|slice|section|slide|library|dataset|study|experiment|orig[._]ident|run|lane|well"
    "|core|tma|specimen|biopsy|capture[ ._-]?area|puck|bregma|replicate|rep|gsm|hash[._]id"
    "|donor|patient|pid|subject|participant|individual|ind|case|animal|mouse|embryo|tumou?r_?id",
    "|orig|tissue|brain|bio|seq|accession|barcode|scvi",
)
REGION = _column_name("region|roi|image|tissue")
CONDITION = _column_name(
    "condition|treatment|genotype|disease|diagnosis|stim[a-z]*|sex|group|arm|status|response"
    "|time_?point",
    "|state|type",
)
"""Regions and conditions are samples only where the coordinates show it."""
FIELD = _column_name("fov|field([ ._-]?of[ ._-]?view)?|tile")
MIN_MEAN_CELLS = 3
"""Smaller groups are the rows of a bulk cohort, not samples of cells."""


class Samples(NamedTuple):
    """Each cell's sample as a number from 0, their names, and the obs column if there is one."""

    codes: np.ndarray
    names: list[str]
    key: str | None = None

    @classmethod
    def single(cls, n_cells: int) -> "Samples":
        return cls(np.zeros(n_cells, np.int32), ["all"])


def read_samples(
    adata: ad.AnnData,
    key: str | None,
    option: str,
    *,
    places: np.ndarray | None = None,
    ignore: Collection[Any] = (),
    prefer: str | None = None,
) -> Samples:
    """The samples in the column ``key``; one for None; and for `AUTO` those that are found.

    Of several sample columns the finest is taken, if it divides all the others. Otherwise only
    ``prefer`` is. Columns that have another role are to ``ignore``.
    ``option`` is the name by which the caller can choose.
    """
    if key == AUTO and AUTO not in adata.obs:
        key = _find(adata, option, places, ignore, prefer)
        if key is not None:
            log.info(f"Using the {adata.obs[key].nunique():,} samples in obs[{key!r}].")
    return (
        Samples.single(adata.n_obs)
        if key is None
        else Samples(*labels(adata.obs, key, option), key)
    )


def read_replicates(
    adata: ad.AnnData, key: str | None, groups: Labels, groupby: str, prefer: str | None = None
) -> Samples:
    """The samples on which ``groups`` are compared. With none, each condition is one sample."""
    samples = read_samples(adata, key or AUTO, "sample_key", ignore=[groupby], prefer=prefer)
    if samples.key is None and (
        CONDITION.fullmatch(groupby)
        or SAMPLE.fullmatch(groupby)
        or groupby in _candidates(adata, None)
    ):
        return Samples(*groups, groupby)
    return samples


def _find(
    adata: ad.AnnData,
    option: str,
    places: np.ndarray | None,
    ignore: Collection[Any],
    prefer: str | None,
) -> str | None:
    candidates = {k: codes for k, codes in _candidates(adata, places).items() if k not in ignore}
    if not candidates:
        return None
    finest = max(candidates, key=lambda name: (candidates[name].max(), name == prefer))
    if all(divides(candidates[finest], codes) for codes in candidates.values()):
        return finest
    if prefer in candidates:
        return prefer
    alone = "one_slice=True" if option == "sample_key" else f"{option}=None"
    raise InputError(
        f"The obs columns {listing(candidates)} each look like samples, and they cut across each "
        f"other. Pass the one that tells the samples apart, such as {option}={finest!r}; or a "
        f"column that combines them; or {alone} if all cells are of one sample."
    )


def _candidates(adata: ad.AnnData, places: np.ndarray | None) -> dict[str, np.ndarray]:
    """The columns that name several samples, with their codes."""
    declared, fitted = _declared(adata)
    found: dict[str, np.ndarray] = {}
    regions: dict[str, np.ndarray] = {}
    for name in adata.obs.columns:
        certain = name in declared or SAMPLE.fullmatch(str(name))
        if (
            certain
            or name in fitted
            or REGION.fullmatch(str(name))
            or CONDITION.fullmatch(str(name))
        ):
            codes = pd.factorize(adata.obs[name], use_na_sentinel=False)[0]
            sizes = np.bincount(codes)
            if len(sizes) > 1 and sizes.mean() >= MIN_MEAN_CELLS:
                (found if certain else regions)[name] = codes
    found = found or {name: regions.pop(name) for name in list(regions) if name in fitted}
    if places is None and regions:
        places = _usual_places(adata)
    if places is not None:
        within = max(found.values(), key=np.max, default=np.zeros(adata.n_obs, int))
        for name, codes in regions.items():
            if own_frames(places, codes, within) or stand_apart(places, codes, within):
                found[name] = codes
    return found


def _declared(adata: ad.AnnData) -> tuple[set[str], set[str]]:
    """The columns that SpatialData or joining datasets names as samples, and those of stored fits."""
    records = [
        each for each in adata.uns.values() if is_record(each, "cssn") or is_record(each, "sclm")
    ]
    fitted = [each["settings"].get(key) for each in records for key in ("batch_key", "sample_key")]
    declared = [
        (adata.uns.get("spatialdata_attrs") or {}).get("region_key"),
        adata.uns.get(JOINED_BY),
    ]
    return set(filter(None, declared)), set(filter(None, fitted))


def _usual_places(adata: ad.AnnData) -> np.ndarray | None:
    places = np.asarray(adata.obsm.get("spatial", []))
    usable = places.ndim == 2 and places.dtype.kind in "uif" and np.isfinite(places).all()
    return places if usable else None


def divides(fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether every group of ``fine`` lies within one of ``coarse``."""
    home = np.zeros(fine.max() + 1, int)
    home[fine] = coarse
    return bool((home[fine] == coarse).all())
