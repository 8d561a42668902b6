"""``jx.tl.differential_edges``."""

import logging
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels, require_key
from jcoexp._adata.tissues import prepare, read_types
from jcoexp.cssn.testing.differences import Difference, difference, p_of_cells, p_of_samples
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.scatter import Units
from jcoexp.errors import InputError, listing
from jcoexp.options import takes
from jcoexp.options.edges import DifferentialEdgeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.edge_tests import (
    by_evidence,
    inheriting,
    pair_table,
    samples_and_places,
    units_of,
)

log = logging.getLogger("jcoexp")

FEWEST_FREEDOM = 12
"""A sample with fewer degrees of freedom in a group, about 20 cells, is no replicate of it."""


class Design(NamedTuple):
    """Which samples stand for each side of a comparison, and what that allows."""

    first: np.ndarray
    second: np.ndarray
    replicates: str
    """paired samples, samples, cells or none."""


@takes(DifferentialEdgeOptions)
def differential_edges(
    adata: ad.AnnData, groupby: str | None = None, **options: Any
) -> pd.DataFrame:
    """Test every pair of genes for a difference of correlation between regions or conditions.

    With several samples they are the replicates, and are paired if they hold both groups. Within
    one sample the cells are. With one sample a condition there are effects but no p-values, and
    ``table.attrs["note"]`` says why. Coordinates are used if there are any.

    Returns
    -------
    A row a pair and comparison, the most significant of all first: ``group``, ``reference``, ``gene_a``,
    ``gene_b``, ``correlation``, ``reference_correlation``, their ``difference``, ``p``, its
    Benjamini–Hochberg ``q`` within the comparison, and what the ``replicates`` were.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=600, n_genes=10, module_size=2, change="type")
    >>> table = jx.tl.differential_edges(adata, "cell_type", group="type1", reference="type2")
    >>> len(table), table["replicates"].iloc[0]
    (45, 'cells')
    """
    given = options if groupby is None else options | {"groupby": groupby}
    settings = inheriting(adata, DifferentialEdgeOptions, given)
    backend, groups = backend_for(settings), labels(adata.obs, settings.groupby, "groupby")
    comparisons = _comparisons(groups, settings)
    samples, places = samples_and_places(adata, settings, groups)
    # Each group is normalised as a slice of its own, so that its means do not enter the test.
    types, slices = (
        read_types(adata, settings.cell_type_key).codes,
        type_slices(groups.codes, samples),
    )
    prepared = prepare(adata, settings, types, slices, backend, coordinates=places, local=True)
    units = units_of(prepared, type_slices(types, slices), places)
    group, sample = units.label(groups.codes), np.maximum(units.label(samples), 0)

    tables, notes = [], []
    for name, other in comparisons:
        first = group == groups.names.index(name)
        second = ~first & (group >= 0) if other is None else group == groups.names.index(other)
        sides, other = (first, second), other or "rest"
        design = _design(units, sides, sample)
        if design is None:
            notes.append(
                f"{name!r} and {other!r} are not compared: one has under about 20 cells in every sample."
            )
            continue
        if design.replicates == "none":
            notes.append(
                f"{name!r} against {other!r} has no p-values: with one sample on a side, a "
                "difference between the groups cannot be told from one between samples."
            )
        columns = _compare(units, sides, sample, design)
        table = pair_table(adata.var_names[prepared.genes], columns, settings.max_q)
        table.insert(0, "reference", other)
        table.insert(0, "group", name)
        tables.append(table.assign(replicates=design.replicates))
    if not tables:
        raise InputError(f"{notes[0]} Pass larger groups.")
    for note in notes:
        log.warning(note)
    result = by_evidence(pd.concat(tables), "difference")
    result.attrs["note"] = " ".join(notes)
    return result


def _comparisons(groups: Labels, settings: DifferentialEdgeOptions) -> list[tuple[str, str | None]]:
    """Each group with its reference, which is None for all other cells."""
    group, reference, where = settings.group, settings.reference, f"obs[{settings.groupby!r}]"
    for option, name in (("group", group), ("reference", reference)):
        if name is not None:
            require_key(groups.names, name, option, where)
    if len(groups.names) < 2 or (group is not None and group == reference):
        raise InputError(f"A comparison needs two labels; {where} has {listing(groups.names)}.")
    if reference is None and len(groups.names) == 2:
        reference = next(name for name in groups.names if name != group)
    return [
        (name, reference) for name in groups.names if name != reference and group in {None, name}
    ]


def _design(units: Units, sides: tuple[np.ndarray, ...], samples: np.ndarray) -> Design | None:
    first, second = (
        np.flatnonzero(np.bincount(samples, side * units.freedom) >= FEWEST_FREEDOM)
        for side in sides
    )
    if not (len(first) and len(second)):
        return None
    both = np.intersect1d(first, second)
    if len(both) >= 2:
        return Design(both, both, "paired samples")
    apart = np.setdiff1d(first, both), np.setdiff1d(second, both)
    if min(map(len, apart)) >= 2:
        return Design(*apart, "samples")
    return Design(first, second, "cells" if len(both) and not samples.any() else "none")


def _compare(
    units: Units, sides: tuple[np.ndarray, ...], samples: np.ndarray, design: Design
) -> dict[str, np.ndarray]:
    """The table's columns of numbers. A block is one side's units in one sample."""
    blocks, marks, n_blocks = np.full(len(samples), -1), np.zeros((2, len(samples))), 0
    for side, used, mark in zip(sides, design[:2], marks, strict=True):
        inside = side & np.isin(samples, used)
        blocks[inside] = n_blocks + np.searchsorted(used, samples[inside])
        mark[n_blocks : n_blocks + len(used)] = 1
        n_blocks += len(used)
    paired = design.replicates == "paired samples"
    replicates = np.arange(len(samples)) % (len(design.first) if paired else n_blocks)
    given = units.blocks.backend.cast((blocks, marks, replicates, design.replicates != "samples"))
    found = Difference(*units.over_pairs(lambda scatter: difference(scatter, *given)))
    if design.replicates.endswith("samples"):
        p = p_of_samples(found, len(design.first) - 1 if paired else n_blocks - 2)
    else:
        p = p_of_cells(found) if design.replicates == "cells" else np.full(len(found.shift), np.nan)
    own, reference = np.clip(found[:2], -1, 1)
    return {
        "correlation": own,
        "reference_correlation": reference,
        "difference": own - reference,
        "p": p,
    }
