import numpy as np
import pytest

import jcoexp as jx


@pytest.mark.parametrize(("tool", "by"), [("variable_degree", "var"), ("hubs", "median")])
def test_rankings_are_those_of_pandas(fitted, tool, by):
    table = getattr(jx.tl, tool)(fitted, groupby="cell_type", n_genes=5)
    expected = jx.get.networks(fitted).degree().groupby(fitted.obs["cell_type"], observed=True)
    column = {"var": "variance"}.get(by, by)
    for name, values in expected.agg(by).iterrows():
        rows = table[table["group"] == name]
        np.testing.assert_allclose(rows[column], values.nlargest(5))
        np.testing.assert_allclose(rows[column], values[rows["gene"]])


def test_a_gene_with_no_edge_is_no_hub(fitted):
    assert jx.tl.hubs(fitted, threshold=0.999).empty
