"""The two MERFISH datasets of the CSSN paper, as its authors prepared them.

Each is fetched once from their repository, checked against its SHA-256, and kept in the user's
cache folder, or in ``$JCOEXP_DATA_DIR``.
"""

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import InputError, require_extra

REPOSITORY = (
    "https://raw.githubusercontent.com/jingeyu/CSSN_data_code/"
    "e54c5820d3df3a1e46a631f41e83c945ebbffd12/"
)
FILES = {
    "ID35_processed.RData": (
        "Real_Application_mouse",
        "578d891d7e5700f84e60e3aef3a93caddb33b9d2f507f0aeb19b5a0bcc5970b3",
    ),
    "data.RData": (
        "Real_Application_human",
        "a7c7cce2da14ac30afbe12a01b9e5ea5e403014877cfb61ba24ed8dfed6e3ca9",
    ),
}


def merfish_hypothalamus() -> ad.AnnData:
    """4,682 cells × 147 genes of a mouse hypothalamus, in the 13 types of Moffitt et al. (2018)."""
    return _slice("ID35_processed.RData", "CT")


def merfish_u2os() -> ad.AnnData:
    """645 U-2 OS cells × 500 genes, logged (Xia et al., 2019), in the 5 clusters of Yu and Luo."""
    return _slice("data.RData", "Celltype")


DATASETS = {"merfish_hypothalamus": merfish_hypothalamus, "merfish_u2os": merfish_u2os}


def _slice(file: str, type_column: str) -> ad.AnnData:
    rdata = require_extra("rdata", "datasets", "This dataset")
    contents = rdata.read_rda(_fetch(file))
    values, cells = contents["X"], contents["cell.info"]
    genes, names = (pd.Index(values.coords[axis].values.tolist()) for axis in values.dims)
    types = [str(label) for label in cells[type_column].convert_dtypes()]
    return ad.AnnData(
        np.ascontiguousarray(values.values.T),
        pd.DataFrame({"cell_type": pd.Categorical(types)}, names),
        pd.DataFrame(index=genes),
        obsm={"spatial": cells[["X", "Y"]].to_numpy()},
    )


def _fetch(file: str) -> str:
    pooch = require_extra("pooch", "datasets", "This dataset")
    folder, checksum = FILES[file]
    cache = pooch.create(
        pooch.os_cache("jcoexp") / "datasets",
        f"{REPOSITORY}{folder}/",
        env="JCOEXP_DATA_DIR",
        registry={file: checksum},
    )
    try:
        return cache.fetch(file)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{cache.get_url(file)} could not be fetched: {error} With no network, put that file "
            f"in {cache.abspath}, or set JCOEXP_DATA_DIR to a folder that has it."
        ) from error
