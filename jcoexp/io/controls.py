"""Probes and barcodes that measure background, and are no genes."""

import re

import numpy as np
import pandas as pd

CONTROL_NAME = re.compile(
    r"blank([-_. ]?\d+|$|[-_])"  # MERFISH, MERSCOPE and early Xenium
    r"|(negprb|negative|systemcontrol|falsecode)[-_. ]?\d+$|negprobe"  # CosMx
    r"|__(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)"  # HTSeq
    r"|(negcontrol(probe|codeword)|(unassigned|deprecated)codeword|intergenic_region)[-_.]",
    re.IGNORECASE,
)
CONTROL_TYPE = re.compile("control|codeword", re.IGNORECASE)


def is_control(var: pd.DataFrame) -> np.ndarray:
    """Which features are controls, by their names or by 10x's ``feature_types``."""
    found = np.array([bool(CONTROL_NAME.match(str(name))) for name in var.index], bool)
    if "feature_types" in var:
        found |= np.array([bool(CONTROL_TYPE.search(str(t))) for t in var["feature_types"]], bool)
    return found
