"""Batch correction by mutual nearest neighbours (Haghverdi et al., 2018), through scranpy."""

import numpy as np

from jcoexp.errors import require_extra

N_COMPONENTS = 50


def mutual_neighbours(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Cells × genes log values, each cell moved by its correction in the leading components."""
    scranpy = require_extra("scranpy", "mnn", "correction='mnn'")
    if len(np.unique(batches)) == 1:  # nothing to correct, and scranpy would crash
        return values
    centred = np.asarray(values - values.mean(axis=0), np.float64)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -N_COMPONENTS:]
    components = centred @ axes
    corrected = scranpy.correct_mnn(components.T, batches.tolist())["corrected"].T
    return values + (corrected - components) @ axes.T
