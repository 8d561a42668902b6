"""``jx.tl.differential_edges``."""

import logging
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels, require_key
from jcoexp._adata.places import read_places
from jcoexp._adata.samples import Samples, read_replicates
from jcoexp._adata.tissues import prepare, read_types
from jcoexp.cssn import Neighbourhoods
from jcoexp.cssn.testing.differences import Difference, difference, p_of_cells, p_of_samples
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.patches import Scatter, Units
from jcoexp.devices import Backend
from jcoexp.errors import InputError, listing
from jcoexp.options import takes
from jcoexp.options.edges import DifferentialEdgeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.edge_tests import inheriting, over_pairs, pair_table, units_of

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
    A row a pair and comparison, the most significant first: ``group``, ``reference``, ``gene_a``,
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
    comparisons, replicates = _comparisons(groups, settings), _samples(adata, groups, settings)
    samples, places = replicates.codes, _coordinates(adata, settings.spatial_key, replicates)
    # Each group is standardised apart, so that its means and variances do not enter the test.
    kinds = type_slices(read_types(adata, settings.cell_type_key).codes, groups.codes)
    together = type_slices(kinds, samples)
    around = Neighbourhoods.of(places, 1, samples) if places.size else None
    prepared = prepare(adata, settings, kinds, samples, backend, around=around)
    units = units_of(prepared.values.expression, together, samples, places, prepared.draw, backend)

    tables, notes = [], []
    for name, other in comparisons:
        first = units.label(groups.codes) == groups.names.index(name)
        second = ~first if other is None else units.label(groups.codes) == groups.names.index(other)
        sides, other = (first, second), other or "rest"
        design = _design(units, sides, units.label(samples))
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
        columns = _compare(units, sides, units.label(samples), design, backend)
        table = pair_table(adata.var_names[prepared.genes], columns, "difference", settings.max_q)
        table.insert(0, "reference", other)
        table.insert(0, "group", name)
        tables.append(table.assign(replicates=design.replicates))
    if not tables:
        raise InputError(f"{notes[0]} Pass larger groups.")
    for note in notes:
        log.warning(note)
    result = pd.concat(tables, ignore_index=True)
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


def _samples(adata: ad.AnnData, groups: Labels, settings: DifferentialEdgeOptions) -> Samples:
    if settings.one_slice and settings.sample_key is None:
        return Samples.single(adata.n_obs)
    return read_replicates(adata, settings.sample_key, groups, settings.groupby)


def _coordinates(adata: ad.AnnData, key: str, samples: Samples) -> np.ndarray:
    """The cells' places, with no columns if the data are not spatial."""
    if key == "spatial" and key not in adata.obsm:
        return np.zeros((adata.n_obs, 0))
    return read_places(adata, key, samples)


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
    units: Units,
    sides: tuple[np.ndarray, ...],
    samples: np.ndarray,
    design: Design,
    backend: Backend,
) -> dict[str, np.ndarray]:
    """The table's columns of numbers. A block is one side's units in one sample."""
    blocks = np.full(len(samples), -1)
    for side, used, start in zip(sides, design[:2], (0, len(design.first)), strict=True):
        inside = side & np.isin(samples, used)
        blocks[inside] = start + np.searchsorted(used, samples[inside])
    kept, n_blocks = blocks >= 0, blocks.max() + 1
    first, paired = np.arange(n_blocks) < len(design.first), design.replicates == "paired samples"

    def test(scatter: Scatter) -> Difference:
        return difference(scatter.of_units(kept), blocks[kept], first, paired)

    found = Difference(*over_pairs(test, units, backend))
    if design.replicates.endswith("samples"):
        p = p_of_samples(found, len(design.first) - 1 if paired else n_blocks - 2)
    else:
        p = p_of_cells(found) if design.replicates == "cells" else np.full(len(found.shift), np.nan)
    return {
        "correlation": found.correlation,
        "reference_correlation": found.reference,
        "difference": found.correlation - found.reference,
        "p": p,
    }
