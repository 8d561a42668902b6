"""Counts with one true module, and one of the artefacts that measuring a tissue adds."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from scipy.spatial import cKDTree

from jcoexp.simulate.common import annotated, drawn_counts, layout, overdispersed

if TYPE_CHECKING:
    from anndata import AnnData

N_TYPES, MARKERS_A_TYPE, MODULE_SIZE = 3, 10, 9


def artefact_tissue(
    *,
    artefact: Literal["none", "spill_over", "doublets", "labels", "background", "trend"] = "none",
    n_cells: Annotated[int, Field(ge=10)] = 2000,
    n_genes: Annotated[int, Field(ge=60)] = 60,
    strength: NonNegativeFloat = 0.5,
    n_shared: Annotated[int, Field(ge=0, le=MODULE_SIZE)] = 0,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Three types with ten markers each. Only the nine genes of ``var["true_module"]`` are wired.

    ``obs["true_foreign_share"]`` is the share of each cell's mean that other types supply.

    Parameters
    ----------
    artefact
        ``"spill_over"``: a cell gains 12% of its nearest neighbour, on average. ``"doublets"``: a
        tenth of the cells gain a whole other cell. ``"labels"``: 4% are wrong. ``"background"``:
        15 genes do not grow with the cell. ``"trend"``: their means change over the slice.
    strength
        The standard deviation of the module's log activity.
    n_shared
        How many of the module's genes are markers of the first type.
    """
    generator = np.random.default_rng(seed)
    places, types = layout(generator, n_cells, N_TYPES, mixing=2.0)
    n_markers, genes = N_TYPES * MARKERS_A_TYPE, np.arange(n_genes)
    rates = np.tile(generator.uniform(1, 4, n_genes), (N_TYPES, 1))
    rates[:, :n_markers] = np.where(genes[:n_markers] // MARKERS_A_TYPE == np.c_[:N_TYPES], 8, 1)
    wired = (genes < n_shared) | (genes >= n_genes - MODULE_SIZE + n_shared)
    mean = generator.lognormal(0, 0.4, (n_cells, 1)) * rates[types]
    mean[:, wired] *= generator.lognormal(0, strength, (n_cells, 1))

    foreign: np.ndarray = np.zeros(n_cells)
    affected = slice(n_markers, n_markers + 15)
    if artefact in {"spill_over", "doublets"}:
        other, share = generator.permutation(n_cells), 1.0 * (generator.random(n_cells) < 0.1)
        if artefact == "spill_over":
            other = cKDTree(places).query(places, [2])[1][:, 0]
            share = generator.exponential(0.12, n_cells)
        added = share[:, None] * mean[other]
        mean += added
        foreign = added.sum(axis=1) / mean.sum(axis=1) * (types != types[other])
    elif artefact == "labels":
        foreign = 1.0 * (generator.random(n_cells) < 0.04)
        types = (types + foreign.astype(types.dtype)) % N_TYPES
    elif artefact == "background":
        mean[:, affected] = 1.5
    elif artefact == "trend":
        mean[:, affected] *= np.exp(0.6 * np.sin(4 * places[:, :1] / places.max()))

    counts = drawn_counts(n_cells, n_genes, lambda cells: overdispersed(generator, mean[cells], 20))
    adata = annotated(
        counts, {"cell_type": types}, obsm={"spatial": places}, var={"true_module": wired}
    )
    adata.obs["true_foreign_share"] = foreign
    return adata
