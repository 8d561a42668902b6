"""``jx.get.modules``."""

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.io.record import open_record, slot
from jcoexp.io.stored_modules import module_column


def modules(adata: ad.AnnData, key: str = "sclm") -> pd.DataFrame:
    """The modules that ``jx.tl.sclm`` found, a row a gene.

    The columns are ``module``, ``analysed``, ``acceptance``, and the posterior mean and standard
    deviation of each dimension of z (``z1``, ``z1_sd``, …).
    """
    open_record(adata, key, "sclm")
    z, spread = (np.asarray(slot(adata, "varm", f"{key}_{name}", "sclm")) for name in ("z", "z_sd"))
    columns = {
        "module": slot(adata, "var", module_column(key), "sclm"),
        "analysed": ~np.isnan(z).any(axis=1),
        "acceptance": slot(adata, "var", f"{key}_acceptance", "sclm"),
        **{f"z{k + 1}": column for k, column in enumerate(z.T)},
        **{f"z{k + 1}_sd": column for k, column in enumerate(spread.T)},
    }
    return pd.DataFrame(columns, adata.var_names)
