"""``jx.get.modules``, ``jx.get.module_summary`` and ``jx.get.gene_lists``."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.record import open_record, slot
from jcoexp._adata.stored_modules import MEMBERSHIP, module_column
from jcoexp.errors import InputError

N_HUBS = 5

ModuleSource: TypeAlias = ad.AnnData | Mapping[str, Iterable[str]]
"""A fitted AnnData, or the genes of each module by its name."""


def modules(adata: ad.AnnData, key: str = "sclm") -> pd.DataFrame:
    """The modules that ``jx.tl.sclm`` found, a row a gene.

    ``module``, ``analysed``
        A gene that was analysed and has no module is in none.
    ``nearest``, ``strength``
        Its module, or else the one it follows most; its correlation with that one's other genes.
    ``hub_rank``, ``probability``
        Its rank by strength in its module, and the share of the posterior draws of z in which it
        joins the nearest one. These four columns come from the adaptive method only.
    ``kme_M1``, …
        Its correlation with each module's other genes, which is WGCNA's kME. Adaptive only.
    ``acceptance``, ``z1``, ``z1_sd``, …
        Of its chain: the acceptance rate, and the posterior mean and standard deviation of z.
    """
    record = open_record(adata, key, "sclm")
    adaptive, kme = "modules" in record, {}
    if adaptive and f"{key}_kme" in adata.varm:  # results of release 0.1.0 have none
        kme = dict(
            zip(record["modules"]["name"], np.asarray(adata.varm[f"{key}_kme"]).T, strict=True)
        )
    z, spread = (np.asarray(slot(adata, "varm", f"{key}_{name}", "sclm")) for name in ("z", "z_sd"))
    columns = {
        "module": slot(adata, "var", module_column(key), "sclm"),
        "analysed": ~np.isnan(z).any(axis=1),
        **{name: slot(adata, "var", f"{key}_{name}", "sclm") for name in MEMBERSHIP if adaptive},
        **{f"kme_{name}": column for name, column in kme.items()},
        "acceptance": slot(adata, "var", f"{key}_acceptance", "sclm"),
        **{f"z{k + 1}": column for k, column in enumerate(z.T)},
        **{f"z{k + 1}_sd": column for k, column in enumerate(spread.T)},
    }
    return pd.DataFrame(columns, adata.var_names)


def module_summary(adata: ad.AnnData, key: str = "sclm") -> pd.DataFrame:
    """The modules that ``jx.tl.sclm`` found, a row a module.

    ``genes``, ``hubs``
        The number of its genes in ``adata``, and the first five. The rest is of the adaptive method.
    ``coherence``, ``support_<dataset>``
        The mean correlation of its pairs of genes: over all datasets, and within each.
    ``datasets``, ``consensus``
        The number of datasets that show it clearly, and whether all do.
    ``stability``
        With ``n_resamples``, its mean Jaccard index with its best match in halves of the cells.
    """
    record, lists = open_record(adata, key, "sclm"), gene_lists(adata, key)
    columns = {
        "genes": [len(genes) for genes in lists.values()],
        "hubs": [", ".join(genes[:N_HUBS]) for genes in lists.values()],
    }
    table = pd.DataFrame(columns, pd.Index(list(lists), name="module"))
    if "modules" not in record:
        return table
    about, supported = record["modules"], np.asarray(record["modules"]["supported"])
    by_dataset = zip(record["batches"], np.transpose(about["by_dataset"]), strict=True)
    more = {
        "coherence": about["coherence"],
        "datasets": supported.sum(axis=1),
        "consensus": supported.all(axis=1),
        **({"stability": about["stability"]} if "stability" in about else {}),
        **{f"support_{name}": column for name, column in by_dataset},
    }
    return table.join(pd.DataFrame(more, list(about["name"])))


def gene_lists(source: ModuleSource, key: str = "sclm") -> dict[str, list[str]]:
    """The genes of each module: of a fitted AnnData, hubs first, or of a mapping, each once.

    A module whose genes were all removed from the AnnData is left out.
    """
    if isinstance(source, ad.AnnData):
        table = modules(source, key)
        if "hub_rank" in table:
            table = table.sort_values("hub_rank", kind="stable")
        groups = table.groupby("module", observed=True)
        return {str(name): group.index.tolist() for name, group in groups}
    if not isinstance(source, Mapping) or any(
        isinstance(genes, str) or not isinstance(genes, Iterable) for genes in source.values()
    ):
        raise InputError(
            "Modules must be a fitted AnnData, or a mapping from each name to a list of genes, "
            "such as {'interferon': ['ISG15', 'MX1']}."
        )
    return {str(name): list(dict.fromkeys(map(str, genes))) for name, genes in source.items()}
