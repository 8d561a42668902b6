"""``jx.tl.variable_edges``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.patches import Scatter
from jcoexp.cssn.testing.variation import contrasts, simes
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.edges import VariableEdgeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.edge_tests import inheriting, over_pairs, pair_table, units_of


@takes(VariableEdgeOptions)
def variable_edges(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Test every pair of genes for a change of correlation across types, niches and space.

    The tests are made on the values, not on fitted networks, whose settings only supply defaults.
    Niches and space are tested within types. A change in the genes' means or variances alone is
    no finding. The cells are the replicates, so the findings are about these slices.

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
    groups, draw = type_slices(np.asarray(tissue.types), around.slices), prepared.draw
    expression = prepared.values.expression
    units = units_of(expression, groups, around.slices, around.coordinates, draw, backend)
    tests = contrasts(tissue, around, np.argsort(draw, kind="stable"), units)
    possible = np.array([each[0].basis.size > 0 for each in tests.values()])
    if not possible.any():
        raise InputError(
            f"There is nothing to compare in {adata.n_obs:,} cells: a test needs two types, or a "
            "hundred cells in a slice."
        )

    def test(scatter: Scatter) -> np.ndarray:
        rows = [scatter.correlation(np.zeros(len(units.freedom), int))[0]]
        for each in tests.values():
            effects, p = np.stack([contrast(scatter) for contrast in each], axis=1)
            rows += [effects[-1], simes(p)]
        return np.array(rows)

    found = over_pairs(test, units, backend)
    names = ["correlation", *(f"{part}_{name}" for name in tests for part in ("effect", "p"))]
    columns = dict(zip(names, found, strict=True))
    columns |= {"effect": found[1::2][possible].max(axis=0), "p": simes(found[2::2][possible])}
    return pair_table(adata.var_names[prepared.genes], columns, "effect", settings.max_q)
