"""Which groups a test compares, what its replicates are, and the order of its findings."""

import logging
from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, require_key
from jcoexp._adata.places import read_places
from jcoexp._adata.samples import Samples, read_replicates
from jcoexp.cssn.testing.differences import Comparison
from jcoexp.errors import InputError, listing
from jcoexp.options.edges import DepthFreeOptions, DifferentialEdgeOptions

log = logging.getLogger("jcoexp")

MIN_FREEDOM = 12
"""A sample with fewer degrees of freedom in a group, about 20 cells, is no replicate of it."""


class Contrast(NamedTuple):
    """A group and its reference, which is None for all other cells."""

    group: str
    reference: str | None

    @property
    def names(self) -> tuple[str, str]:
        return self.group, self.reference or "rest"

    def sides(self, groups: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the group and of its reference. A code of −1 is in neither."""
        first = groups.codes == groups.names.index(self.group)
        if self.reference is None:
            return first, ~first & (groups.codes >= 0)
        return first, groups.codes == groups.names.index(self.reference)


def choose_contrasts(groups: Labels, settings: DifferentialEdgeOptions) -> list[Contrast]:
    """Those that the options ``group`` and ``reference`` ask for."""
    group, reference, where = settings.group, settings.reference, f"obs[{settings.groupby!r}]"
    for option, name in (("group", group), ("reference", reference)):
        if name is not None:
            require_key(groups.names, name, option, where)
    if len(groups.names) < 2 or (group is not None and group == reference):
        raise InputError(f"A comparison needs two labels; {where} has {listing(groups.names)}.")
    if reference is None and len(groups.names) == 2:
        reference = next(name for name in groups.names if name != group)
    chosen = (name for name in groups.names if name != reference and group in {None, name})
    return [Contrast(name, reference) for name in chosen]


def samples_and_places(
    adata: ad.AnnData, settings: DifferentialEdgeOptions | DepthFreeOptions, groups: Labels
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each cell's sample, and its coordinates if the data are spatial."""
    if settings.one_slice and settings.sample_key is None:
        samples = Samples.single(adata.n_obs)
    else:
        samples = read_replicates(adata, settings.sample_key, groups, settings.groupby or "")
    key = settings.spatial_key
    spatial = key != "spatial" or key in adata.obsm
    return samples.codes, read_places(adata, key, samples) if spatial else None


def design_comparisons(
    contrasts: list[Contrast], groups: Labels, samples: np.ndarray, freedom: np.ndarray
) -> tuple[dict[tuple[str, str], Comparison], str]:
    """The possible comparisons, by the names of their sides, and a note on what has no test.

    ``groups``, ``samples`` and the degrees of ``freedom`` are those of cells, or of units of cells.
    """
    comparisons, notes = {}, []
    for contrast in contrasts:
        name, other = contrast.names
        comparison = _design(contrast.sides(groups), samples, freedom)
        if comparison is None:
            notes.append(
                f"{name!r} and {other!r} are not compared: one has too few cells in every sample."
            )
            continue
        if comparison.replicates == "none":
            notes.append(
                f"{name!r} against {other!r} has no p-values: with one sample on a side, a "
                "difference between the groups cannot be told from one between samples."
            )
        comparisons[name, other] = comparison
    if not comparisons:
        raise InputError(f"{notes[0]} Pass larger groups.")
    for note in notes:
        log.warning(note)
    return comparisons, " ".join(notes)


def _design(
    sides: tuple[np.ndarray, np.ndarray], samples: np.ndarray, freedom: np.ndarray
) -> Comparison | None:
    """The best design that the samples allow, or None if a side is large enough in none."""
    first, second = (
        np.flatnonzero(np.bincount(samples, side * freedom) >= MIN_FREEDOM) for side in sides
    )
    if not (len(first) and len(second)):
        return None
    both = np.intersect1d(first, second)
    apart = np.setdiff1d(first, both), np.setdiff1d(second, both)
    if len(both) >= 2:
        first, second, replicates = both, both, "paired samples"
    elif min(map(len, apart)) >= 2:
        (first, second), replicates = apart, "samples"
    else:
        replicates = "cells" if len(both) and not samples.any() else "none"

    blocks = np.full(len(samples), -1)
    for side, used, start in zip(sides, (first, second), (0, len(first)), strict=True):
        inside = side & np.isin(samples, used)
        blocks[inside] = start + np.searchsorted(used, samples[inside])
    return Comparison(blocks, np.arange(len(first) + len(second)) < len(first), replicates)


def by_evidence(table: pd.DataFrame, effect: str) -> pd.DataFrame:
    """The rows by q, then by p, then by the size of the ``effect``."""
    order = np.lexsort((-table[effect].abs(), table["p"], table["q"]))
    return table.iloc[order].reset_index(drop=True)
