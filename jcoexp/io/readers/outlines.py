"""The outlines of segmented cells, as Space Ranger writes them for Visium HD."""

import json
from pathlib import Path

import anndata as ad
import numpy as np

from jcoexp.errors import InputError
from jcoexp.io.readers.report import leave_out_cells


def place_by_outlines(adata: ad.AnnData, path: Path) -> ad.AnnData:
    """Put each cell at the mean of its outline's corners. Cell 7 is named ``cellid_000000007-1``."""
    try:
        centres = {
            f"cellid_{each['properties']['cell_id']:09d}-1": np.mean(
                each["geometry"]["coordinates"][0][:-1], axis=0
            )
            for each in json.loads(path.read_text("utf-8"))["features"]
        }
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as the outlines of cells: {error!r}") from error
    if (absent := ~adata.obs_names.isin(centres)).all():
        raise InputError(f"{path} outlines none of the matrix's cells. Use the files of one run.")
    adata = leave_out_cells(adata, absent, f"cells that {path.name} does not place")
    adata.obsm["spatial"] = np.array([centres[name] for name in adata.obs_names])
    return adata
