"""``jx.tl.differential_edges``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels
from jcoexp._adata.tissues import prepare, read_types
from jcoexp.cssn.testing.differences import (
    Comparison,
    Difference,
    difference,
    p_of_cells,
    p_of_samples,
)
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.scatter import Units
from jcoexp.options import takes
from jcoexp.options.edges import DifferentialEdgeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.comparisons import (
    by_evidence,
    choose_contrasts,
    design_comparisons,
    samples_and_places,
)
from jcoexp.tl.networks.edge_tests import inheriting, pair_table, units_of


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
    contrasts = choose_contrasts(groups, settings)
    samples, places = samples_and_places(adata, settings, groups)
    # Each group is normalised as a slice of its own, so that its means do not enter the test.
    types, slices = (
        read_types(adata, settings.cell_type_key).codes,
        type_slices(groups.codes, samples),
    )
    prepared = prepare(adata, settings, types, slices, backend, coordinates=places, local=True)
    units = units_of(prepared, type_slices(types, slices), places)
    comparisons, note = design_comparisons(
        contrasts,
        Labels(units.label(groups.codes), groups.names),
        np.maximum(units.label(samples), 0),
        units.freedom,
    )

    tables = []
    for (name, other), comparison in comparisons.items():
        columns = _compare(units, comparison)
        table = pair_table(adata.var_names[prepared.genes], columns, settings.max_q)
        table.insert(0, "reference", other)
        table.insert(0, "group", name)
        tables.append(table.assign(replicates=comparison.replicates))
    result = by_evidence(pd.concat(tables), "difference")
    result.attrs["note"] = note
    return result


def _compare(units: Units, comparison: Comparison) -> dict[str, np.ndarray]:
    """The table's columns of numbers."""
    blocks, first, replicates = comparison
    marks = np.zeros((2, len(blocks)))
    marks[:, : len(first)] = first, ~first
    n_samples = int(first.sum()) if comparison.paired else len(first)
    samples = np.arange(len(blocks)) % n_samples
    given = units.blocks.backend.cast((blocks, marks, samples, replicates != "samples"))
    found = Difference(*units.over_pairs(lambda scatter: difference(scatter, *given)))
    if replicates.endswith("samples"):
        p = p_of_samples(found, n_samples - (1 if comparison.paired else 2))
    else:
        p = p_of_cells(found) if replicates == "cells" else np.full(len(found.shift), np.nan)
    own, reference = np.clip(found[:2], -1, 1)
    return {
        "correlation": own,
        "reference_correlation": reference,
        "difference": own - reference,
        "p": p,
    }
