"""CosMx's cell ids: a field of view and a number within it, which programs join differently.

Cell 367 of field 2 is 2_367 here, 367_2 in Squidpy and Seurat, and c_1_2_367 in AtoMx.
"""

import pandas as pd

from jcoexp.errors import InputError, listing
from jcoexp.io.readers.annotations import Annotations
from jcoexp.io.readers.names import CELL_ID, COSMX_ID

PAIR = f"^{COSMX_ID.pattern}$"


def _readings(ids: pd.Index, fov: pd.Index | None) -> list[pd.Index]:
    """The ids as field, then cell, in each order that they may have been written in."""
    slide, first, second = (part for _, part in ids.str.extract(PAIR).items())
    orders = [(first, second)] if slide.notna().any() else [(first, second), (second, first)]
    if fov is not None:
        fields = pd.to_numeric(fov, errors="coerce").to_numpy(float)
        orders = [(a, b) for a, b in orders if (a.isna() | (a.astype(float) == fields)).all()]
    return [pd.Index((a + "_" + b).fillna("")) for a, b in orders]


def respell(table: Annotations, name: str, obs: pd.DataFrame) -> pd.Index:
    """A column of ids as ``obs`` spells them, if both are CosMx's, and otherwise as it is."""
    ids = table.ids(name)
    if "fov" not in obs or not COSMX_ID.fullmatch(obs.index[0]):
        return ids
    fov = table.ids("fov") if "fov" in table.columns else None
    if fov is not None and CELL_ID.fullmatch(name) and ids.str.isdigit().all():
        ids = fov + "_" + ids
    own = _readings(obs.index, pd.Index(obs["fov"].astype(str)))
    if not (own and own[0].is_unique and ids.str.match(PAIR).any()):
        return ids
    # AtoMx's ids also name the slide, so they are compared whole where the cells have them.
    columns = [obs.index, *(pd.Index(obs[n].astype(str)) for n in ("cell", "cell_id") if n in obs)]
    whole = [each for each in columns if each.is_unique and each.str.match(r"c_\d+_").all()]
    if whole and ids.str.match(r"c_\d+_").any():
        found = [whole[0].get_indexer(ids)]
    else:
        readings = _readings(ids, fov) or _readings(ids, None)
        found = [own[0].get_indexer(reading) for reading in readings]
    found.sort(key=lambda rows: -(rows >= 0).sum())
    most, fewest = (found[0] >= 0).sum(), (found[-1] >= 0).sum()
    # The right order finds all the table's rows or all the cells, or else far more of them.
    clear = most > fewest and (most == min(len(ids), len(obs)) or most > 2 * fewest)
    if not clear and (found[0] != found[-1]).any():
        raise InputError(
            f"The ids in {table.path} ({listing(ids, 3)}) may be field of view, then cell, as in "
            "jcoexp, or cell, then field, as in Squidpy and Seurat. Add a column fov to the table."
        )
    return obs.index[found[0]].where(found[0] >= 0, "")
