"""``jx.tl.rewiring``."""

from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels
from jcoexp._adata.record import is_record
from jcoexp._adata.tissues import GENE_LIMIT, prepare, read_types
from jcoexp.cssn.testing.deviations import Deviations
from jcoexp.cssn.testing.directions import find_directions
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.modules import compare_modules, find_units
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.rewiring import RewiringOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.comparisons import (
    by_evidence,
    choose_contrasts,
    design_comparisons,
    samples_and_places,
)
from jcoexp.tl.networks.connectivity import given_modules, memberships
from jcoexp.tl.networks.edge_tests import inheriting
from jcoexp.tl.significance import fdr_bh

N_DIRECTIONS = 3
COLUMNS = [
    *("module", "group", "reference", "n_genes", "correlation", "reference_correlation"),
    *("effect", "lower", "upper", "p", "q", "replicates", "n_samples", "agreement"),
]


@takes(RewiringOptions)
def rewiring(
    adata: ad.AnnData, groupby: str | None = None, modules: Any = None, **options: Any
) -> pd.DataFrame:
    """Test whole modules for a difference of mean correlation between types, regions or conditions.

    ``modules`` are lists of genes or a fitted AnnData. By default they are those that scLM stored,
    or else directions of change, which are found in half of the cells and tested in the others.
    Correlations are within types, and as if both sides had the same expression and depth. Samples
    are the replicates, and are paired if they hold both groups; within one sample the cells are.

    Returns
    -------
    A row a module and group, the most significant first: ``module``, ``group``, ``reference``, the
    ``n_genes`` that both express, the mean ``correlation`` of their pairs, the
    ``reference_correlation``, their difference as ``effect`` with its 95% interval from ``lower`` to
    ``upper``, ``p``, its Benjamini–Hochberg ``q`` over the table, what the ``replicates`` were,
    ``n_samples``, and as ``agreement`` the share of those whose effect has the same sign.
    ``attrs`` has each module's genes as ``"modules"``, the ``"groupby"``, and a ``"note"`` on what
    could not be tested.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=600, n_genes=20, change="type")
    >>> table = jx.tl.rewiring(adata, modules={"mine": ["gene1", "gene2", "gene3"]})
    >>> len(table), table["replicates"].iloc[0]
    (4, 'cells')
    """
    settings = inheriting(adata, RewiringOptions, options | {"groupby": groupby})
    groupby = settings.groupby or settings.cell_type_key
    if groupby is None:
        raise InputError("The cells have no types to compare. Pass an obs column as groupby.")
    lists = _lists(adata, modules, settings)
    settings = settings.replace(groupby=groupby, **_genes(adata, lists, settings, options))
    backend, groups = backend_for(settings), labels(adata.obs, groupby, "groupby")
    contrasts = choose_contrasts(groups, settings)
    samples, places = samples_and_places(adata, settings, groups)
    places = places if "trend" in settings.adjustments else None

    # Each group is normalised as a slice of its own, so that its means do not enter the test.
    types = read_types(adata, settings.cell_type_key).codes
    parts = type_slices(groups.codes, samples)
    prepared = prepare(adata, settings, types, parts, backend, coordinates=places)
    genes = adata.var_names[prepared.genes]
    members = None if lists is None else memberships(lists, genes, "jx.tl.rewiring")
    data = Deviations.from_values(prepared.values, type_slices(types, parts), places, prepared.draw)
    units = find_units(np.asarray(data.local.patch), parts)
    searched = (units % 2 == 0) & (lists is None)
    comparisons, note = design_comparisons(contrasts, groups, samples, data.freedom * ~searched)

    tables, found = [], dict(lists or {})
    for (name, other), comparison in comparisons.items():
        names, own = list(found), members
        if own is None:
            count = settings.n_directions or N_DIRECTIONS
            sets = find_directions(data, comparison, searched, count, settings.n_direction_genes)
            names = [f"D{len(found) + k + 1}" for k in range(len(sets))]
            found |= {key: genes[each].tolist() for key, each in zip(names, sets, strict=True)}
            own = np.array([genes.isin(found[key]) for key in names], bool).reshape(-1, len(genes))
        columns = compare_modules(data, units, comparison, own, searched)
        n_samples = len(np.unique(samples[comparison.blocks >= 0]))
        about = {"group": name, "reference": other, "replicates": comparison.replicates}
        tables.append(
            pd.DataFrame({"module": names, **columns}).assign(**about, n_samples=n_samples)
        )
    table = pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)
    table["q"] = fdr_bh(table["p"])
    table = by_evidence(table[~(table["q"] > settings.max_q)], "effect")
    table.attrs = {"modules": found, "groupby": groupby, "note": note}
    return table


def _lists(
    adata: ad.AnnData, modules: Any, settings: RewiringOptions
) -> dict[str, list[str]] | None:
    """The modules to test, or None for directions of change."""
    given = modules is not None or settings.list_file is not None
    if settings.n_directions is not None:
        if given:
            raise InputError("n_directions and modules contradict each other. Pass one of them.")
        return None
    asked = given or {"modules_key", "use"} & settings.model_fields_set
    if not (asked or is_record(adata.uns.get(settings.modules_key), "sclm")):
        return None
    lists = given_modules(adata, modules, settings)
    return lists if asked else lists or None


def _genes(
    adata: ad.AnnData,
    lists: dict[str, list[str]] | None,
    settings: RewiringOptions,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """The option that adds the modules' genes to the default ones, unless the caller chose."""
    if lists is None or any(options.get(name) is not None for name in ("genes", "n_top_genes")):
        return {}
    wanted = memberships(lists, adata.var_names, "jx.tl.rewiring").any(axis=0)
    usual = adata.n_vars <= GENE_LIMIT if settings.genes is None else np.array(settings.genes)
    return {"genes": wanted | usual}
