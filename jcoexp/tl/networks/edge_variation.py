"""``jx.tl.variable_edges``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.scatter import Scatter
from jcoexp.cssn.testing.variation import Design, effect_and_p, simes, variation
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.edges import VariableEdgeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.comparisons import by_evidence
from jcoexp.tl.networks.edge_tests import inheriting, pair_table, units_of


@takes(VariableEdgeOptions)
def variable_edges(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Test every pair of genes for a change of correlation across types, niches and space.

    The tests are made on the values, not on fitted networks, whose settings only supply defaults.
    Niches and space are tested within types. Counts are tested by their relative covariance, so a
    change in the genes' means alone is no finding. The cells are the replicates, so the findings are about these slices.

    Returns
    -------
    A row a pair, the most significant first: ``gene_a``, ``gene_b``, their overall
    ``correlation``; ``effect_type`` and ``p_type``, and the same for ``niche`` and ``space``; then
    the largest ``effect``, ``p`` for any change, and its Benjamini–Hochberg ``q``. An effect is the
    standard deviation of the correlation among cells. A test that has nothing to compare is NaN.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=1000, n_genes=10, module_size=2, change="type")
    >>> table = jx.tl.variable_edges(adata)
    >>> len(table), bool(table["q"].iloc[0] < 0.01)
    (45, True)
    """
    settings = inheriting(adata, VariableEdgeOptions, options)
    backend = backend_for(settings)
    tissue, around, prepared = read_tissue(adata, settings, backend, local=True)
    groups = type_slices(np.asarray(tissue.types), around.slices)
    units = units_of(prepared, groups, around.coordinates)
    design = Design.from_tissue(tissue, around, np.argsort(prepared.draw, kind="stable"), units)
    possible = design.possible
    if not possible.any():
        raise InputError(
            f"There is nothing to compare in {adata.n_obs:,} cells: a test needs two types, or a "
            "hundred cells in a slice."
        )

    def test(scatter: Scatter) -> list[np.ndarray]:
        overall, sums = variation(scatter, backend.cast(design))
        found = effect_and_p(*np.asarray(sums, float).swapaxes(0, 1))
        effect, p = np.where(possible[:, None], found, np.nan)
        space = simes(p[2:][possible[2:]]) if possible[3] else p[3]
        return [np.clip(overall, -1, 1), effect[0], p[0], effect[1], p[1], effect[3], space]

    found, tested = units.over_pairs(test), possible[[0, 1, 3]]
    names = [f"{part}_{name}" for name in ("type", "niche", "space") for part in ("effect", "p")]
    columns = dict(zip(["correlation", *names], found, strict=True))
    columns |= {"effect": found[1::2][tested].max(axis=0), "p": simes(found[2::2][tested])}
    table = pair_table(adata.var_names[prepared.genes], columns, settings.max_q)
    return by_evidence(table, "effect")
