"""What the tests of edges share: their defaults, their units and their tables."""

import json
from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.record import is_record, open_record, slot
from jcoexp._adata.tissues import Prepared
from jcoexp.cssn.testing.scatter import Units
from jcoexp.devices import require_memory
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions
from jcoexp.options.edges import PairOptions
from jcoexp.tl.significance import fdr_bh

RIVALS = [
    {"genes", "n_top_genes"},
    {"sample_key", "batch_key", "one_slice"},
    {"neighbourhood", "m_info", "radius"},
]
"""Giving one option of a set drops what a fit says of them all."""
NOT_INHERITED = {"device", "memory_gb", "n_top_genes", "method"}
"""The paper has no tests, and on its log2(1 + CPM) a change of level would pass for rewiring."""


def inheriting[S: PairOptions](adata: ad.AnnData, model: type[S], options: Mapping[str, Any]) -> S:
    """``options``, with the settings of the stored networks for defaults if there are any."""
    key = model.parse(options).key
    if "key" not in options and not is_record(adata.uns.get(key), "cssn"):
        return model.parse(options)
    record = open_record(adata, key, "cssn")
    inherited = {"cell_type_key": None} | {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in record["settings"].items()
        if name in TissueOptions.model_fields and name not in NOT_INHERITED
    }
    genes = slot(adata, "var", f"{key}_gene", "cssn").to_numpy() >= 0
    by_total = record["normalization"] != "none" and "size_factor_key" not in {*inherited, *options}
    if by_total and genes.sum() < len(record["genes"]):
        raise InputError(
            "Genes were removed since the fit, so the cells' totals no longer measure their depth. "
            "Pass genes= with the whole AnnData, or a size_factor_key."
        )
    inherited |= {"genes": genes}
    if record["normalization"] == "none" and record["settings"]["method"] == "adaptive":
        inherited["normalize"] = "none"
    inherited |= {"covariates": json.loads(inherited.get("covariates") or "null")}
    if str(inherited.get("normalize")).startswith("{"):
        inherited["normalize"] = json.loads(str(inherited["normalize"]))
    inherited |= {"m_info": float(record["m_info"])}
    dropped = {name for rivals in RIVALS if rivals & options.keys() for name in rivals}
    return model.parse({k: v for k, v in inherited.items() if k not in dropped} | dict(options))


def units_of(prepared: Prepared, groups: np.ndarray, coordinates: np.ndarray | None) -> Units:
    """The units within ``groups`` of cells: neighbours, or with no coordinates cells drawn by lot."""
    n_genes = len(prepared.genes)
    require_memory(
        100 * n_genes**2, f"The tests of {n_genes:,} genes", "Pass genes or n_top_genes."
    )
    places = prepared.draw[:, None] if coordinates is None else coordinates
    return Units.from_groups(prepared.values, groups, places)


def pair_table(genes: pd.Index, columns: dict[str, np.ndarray], max_q: float) -> pd.DataFrame:
    """A row a pair with ``columns`` and the q of their ``p``."""
    first, second = np.triu_indices(len(genes), 1)
    q = fdr_bh(columns["p"])
    kept = ~(q > max_q)
    names = {"gene_a": genes[first[kept]], "gene_b": genes[second[kept]]}
    return pd.DataFrame(names | {name: each[kept] for name, each in (columns | {"q": q}).items()})
