"""What the tests of edges share: their defaults, their units and their tables."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.record import is_record, open_record, slot
from jcoexp.cssn import Expression
from jcoexp.cssn.testing.patches import Scatter, Units
from jcoexp.devices import Backend, require_memory, row_spans
from jcoexp.errors import InputError
from jcoexp.options.cssn import TissueOptions
from jcoexp.options.edges import VariableEdgeOptions
from jcoexp.tl.significance import adjusted

RIVALS = [
    {"genes", "n_top_genes"},
    {"sample_key", "batch_key", "one_slice"},
    {"neighbourhood", "m_info", "radius"},
]
"""Giving one option of a set drops what a fit says of them all."""


def inheriting[S: VariableEdgeOptions](
    adata: ad.AnnData, model: type[S], options: Mapping[str, Any]
) -> S:
    """``options``, with the settings of the stored networks for defaults if there are any."""
    key = model.parse(options).key
    if "key" not in options and not is_record(adata.uns.get(key), "cssn"):
        return model.parse(options)
    record = open_record(adata, key, "cssn")
    inherited = {"cell_type_key": None} | {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in record["settings"].items()
        if name in TissueOptions.model_fields and name not in {"device", "memory_gb", "n_top_genes"}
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


def units_of(
    expression: Expression,
    groups: np.ndarray,
    slices: np.ndarray,
    coordinates: np.ndarray,
    draw: np.ndarray,
    backend: Backend,
) -> Units:
    """The units within ``groups`` of cells."""
    n_cells, n_genes = expression.values.shape
    subject = f"The tests of {n_genes:,} genes in {n_cells:,} cells"
    require_memory(12 * n_cells * n_genes + 100 * n_genes**2, subject, "Pass genes or n_top_genes.")
    values, cells = np.empty((n_cells, n_genes), np.float32), np.arange(n_cells)

    def read(part: slice) -> None:
        values[part] = expression.standardized(cells[part], backend)

    backend.each(read, row_spans(values, values=2**19), "Reading")
    terms, shares = expression.cells, expression.shares()
    depth: Any = terms.depth if terms.size is None else terms.size
    return Units.of(values, groups, slices, coordinates, depth, shares, draw)


def over_pairs(test: Callable[[Scatter], Any], units: Units, backend: Backend) -> np.ndarray:
    """Rows × pairs: what ``test`` finds for every pair."""
    strips = backend.map(
        lambda strip: np.array(test(units.scatter(strip))), units.strips(), "Pairs"
    )
    return np.concatenate(list(strips), axis=1)


def pair_table(
    genes: pd.Index, columns: dict[str, np.ndarray], effect: str, max_q: float
) -> pd.DataFrame:
    """A row a pair with ``columns`` and the q of their ``p``, the most significant first."""
    first, second = np.triu_indices(len(genes), 1)
    names = {"gene_a": first, "gene_b": second}
    table = pd.DataFrame(
        {k: pd.Categorical.from_codes(v, genes) for k, v in names.items()} | columns
    )
    table["q"] = adjusted(table["p"])
    table = table.iloc[np.lexsort((-table[effect].abs(), table["p"]))]
    table = table[~(table["q"] > max_q)].reset_index(drop=True)
    return table.astype(dict.fromkeys(names, genes.dtype))
