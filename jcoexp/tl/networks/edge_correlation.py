"""``jx.tl.depth_free_correlation``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels
from jcoexp._adata.tissues import prepare, read_types
from jcoexp.cssn import NORMALIZERS
from jcoexp.cssn.normalize import residuals
from jcoexp.cssn.testing.features import type_slices
from jcoexp.cssn.testing.relative import relative_correlation
from jcoexp.devices import require_memory
from jcoexp.errors import InputError
from jcoexp.options import Part, takes
from jcoexp.options.edges import DepthFreeOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.comparisons import samples_and_places
from jcoexp.tl.networks.edge_tests import inheriting

NO_COMPRESSION = 100.0


@takes(DepthFreeOptions)
def depth_free_correlation(
    adata: ad.AnnData, groupby: str | None = None, **options: Any
) -> pd.DataFrame:
    """The correlation of genes' underlying rates, which depth and counting noise do not weaken.

    It is a moment estimate from counts, as in CS-CORE (Su et al., 2023), within cell types and
    samples and after the networks' adjustments. Coordinates are used if there are any.

    Returns
    -------
    Genes × genes; with ``groupby``, one such block for each group, so that ``table.loc[group]`` is
    square. A gene that varies no more than counting explains has NaN.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.null_tissue(n_cells=600, n_genes=10, values="poisson")
    >>> jx.tl.depth_free_correlation(adata, "region").loc["left"].shape
    (10, 10)
    """
    settings = inheriting(adata, DepthFreeOptions, options | {"groupby": groupby})
    named = "residuals" if settings.normalize == "auto" else settings.normalize
    chosen = Part.resolve(named, NORMALIZERS, "normalize")
    if chosen.function is not residuals:
        raise InputError("The depth-free correlation needs counts. Pass normalize='residuals'.")
    plain = {"name": "residuals", **chosen.options, "compression": NO_COMPRESSION}
    settings = settings.model_copy(update={"normalize": plain})
    everyone = Labels(np.zeros(adata.n_obs, np.int32), ["all"])
    groups = everyone if groupby is None else labels(adata.obs, groupby, "groupby")
    samples, places = samples_and_places(adata, settings, groups)
    types, slices = (
        read_types(adata, settings.cell_type_key).codes,
        type_slices(groups.codes, samples),
    )
    prepared = prepare(adata, settings, types, slices, backend_for(settings), coordinates=places)
    genes = adata.var_names[prepared.genes]
    require_memory(
        40 * len(groups.names) * len(genes) ** 2,
        f"Correlations of {len(genes):,} genes in {len(groups.names):,} groups",
        "Pass genes or n_top_genes, or fewer groups.",
    )
    found = np.vstack(list(relative_correlation(prepared.values, groups.codes)))
    index = pd.MultiIndex.from_product([groups.names, genes], names=[groupby, genes.name])
    return pd.DataFrame(found, genes if groupby is None else index, genes)
