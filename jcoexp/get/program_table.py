"""``jx.get.programs``."""

from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.record import open_record, slot
from jcoexp.errors import InputError

MIN_PROBABILITY = 0.95
"""That a gene is a member, for it to be listed as one."""


class Programs(NamedTuple):
    """Overlapping, signed gene programs. The rows of the first three are the analysed genes."""

    loadings: pd.DataFrame
    """Genes × programs: the natural log of the fold change at a usage of 1; the posterior mean."""
    sd: pd.DataFrame
    """Its posterior standard deviation."""
    probability: pd.DataFrame
    """That the gene is a member."""
    usage: pd.DataFrame
    """Cells × programs: about 0 in the median cell, and 1 in a typical cell that uses the program."""
    support: pd.DataFrame
    """Programs × datasets: how strongly each shows it, where 1 is the average and 0 not at all."""

    def members(self, min_probability: float = MIN_PROBABILITY) -> dict[str, list[str]]:
        """The members of each program, whether they rise or fall, largest loading first."""
        sizes = self.loadings.abs().where(self.probability >= min_probability)
        return {
            str(k): v.dropna().sort_values(ascending=False).index.tolist() for k, v in sizes.items()
        }

    def gene_lists(self, min_probability: float = MIN_PROBABILITY) -> dict[str, list[str]]:
        """The members, surest first. Those that fall are listed apart, as ``P1_down``."""
        lists = {}
        for name, evidence in (self.loadings / self.sd).items():
            members = evidence[self.probability[name] >= min_probability]
            lists[f"{name}"] = members[members > 0].sort_values(ascending=False).index.tolist()
            lists[f"{name}_down"] = members[members < 0].sort_values().index.tolist()
        return {name: genes for name, genes in lists.items() if genes}


def programs(adata: ad.AnnData, key: str = "sclm") -> Programs:
    """The programs that ``jx.tl.sclm`` found.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_cells=100, n_genes=60, n_modules=2, strength=1)
    >>> jx.tl.sclm(adata)
    >>> programs(adata).usage.shape
    (300, 2)
    """
    record = open_record(adata, key, "sclm")
    if "programs" not in record:
        raise InputError(
            f"The result under {key!r} has no programs, since it is of method='paper' or of jcoexp "
            "0.1. Run jx.tl.sclm with its default method."
        )
    about = record["programs"]
    names, unit = pd.Index(list(about["name"]), dtype=str), np.asarray(about["unit"])
    z, sd, probability = (
        np.asarray(slot(adata, "varm", f"{key}_{name}", "sclm"))
        for name in ("z", "z_sd", "z_nonzero")
    )
    analysed = ~np.isnan(z).any(axis=1)

    def table(values: np.ndarray, scale: np.ndarray | float) -> pd.DataFrame:
        return pd.DataFrame(
            values[analysed, : len(names)] * scale, adata.var_names[analysed], names
        )

    usage = pd.DataFrame(
        np.asarray(slot(adata, "obsm", f"{key}_usage", "sclm")), adata.obs_names, names
    )
    support = pd.DataFrame(about["support"], names, list(record["batches"]))
    return Programs(table(z, unit), table(sd, unit), table(probability, 1), usage, support)


def some_programs(adata: ad.AnnData, key: str) -> Programs:
    """`programs`, for an analysis that needs at least one."""
    found = programs(adata, key)
    if found.loadings.columns.empty:
        raise InputError(
            f"The result under {key!r} has no programs: no genes vary together by more than chance."
        )
    return found
