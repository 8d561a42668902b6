"""Names for clusters that have only numbers."""

import re

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels
from jcoexp.options.analyses import MarkerOptions
from jcoexp.runs.reports.parts import Section, text
from jcoexp.tl.downstream.markers import markers_of

NUMBERED = re.compile(r"(c|cluster|leiden|louvain)?[ _-]?\d+", re.IGNORECASE)
MARKER_CELLS = 5000
GENES_IN_A_NAME, GENES_IN_A_TABLE = 2, 8


def has_numbered(column: pd.Series) -> bool:
    """Whether any label is one such as ``3`` or ``cluster 3``, which tells a reader nothing."""
    return any(NUMBERED.fullmatch(str(label)) for label in column.unique())


def name_clusters(section: Section, adata: ad.AnnData, column: str, key: str) -> pd.DataFrame:
    """Add their markers to the numbered labels of ``obs[column]``, in the report's own ``adata``.

    Returns each group's name, size and markers; nothing if there are no groups to tell apart.
    """
    with section.optional("jx.tl.cluster_markers"):
        codes, names = labels(adata.obs, column, "groupby")
        if len(names) > 1:
            settings = MarkerOptions(key=key, n_genes=GENES_IN_A_TABLE, max_cells=MARKER_CELLS)
            found = markers_of(adata, adata.obs, column, settings)
            genes = [found["gene"][found["group"] == name].tolist() for name in names]
            names = list(map(_named, names, genes, strict=True))
            adata.obs[column] = pd.Categorical.from_codes(codes, names)
            return pd.DataFrame({"group": names, "cells": np.bincount(codes), "markers": genes})
    return pd.DataFrame()


def _named(label: str, markers: list[str]) -> str:
    if markers and NUMBERED.fullmatch(label):
        return f"{label} ({text(markers[:GENES_IN_A_NAME])})"
    return label
