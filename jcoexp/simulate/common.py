"""What the simulators share: a layout of cell types, counts drawn in blocks, and the AnnData."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from jcoexp.devices import spans

if TYPE_CHECKING:
    from anndata import AnnData

AREA_A_CELL = 375
"""The paper's slice is 1,000 × 750 and holds 2,000 cells. Larger ones keep its shape and density."""


def layout(
    generator: np.random.Generator, n_cells: int, n_types: int, mixing: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates, and types that each gather around a place of their own."""
    size = np.sqrt(AREA_A_CELL * n_cells / 12) * np.array([4, 3])
    coordinates = generator.random((n_cells, 2)) * size
    centres = generator.random((n_types, 2)) * size
    reach = mixing * size[0] / np.sqrt(n_types)
    types = np.empty(n_cells, np.int32)
    for cells in spans(n_cells, 2**14):
        distance = np.linalg.norm(coordinates[cells, None] - centres, axis=-1)
        types[cells] = (generator.gumbel(size=distance.shape) - 2 * distance / reach).argmax(axis=1)
    return coordinates, types


def drawn_counts(n_cells: int, n_genes: int, draw: Callable[[slice], np.ndarray]) -> Any:
    """A sparse matrix from ``draw(cells)``, which is never dense as a whole."""
    blocks = spans(n_cells, max(2**20 // n_genes, 1))
    return sparse.vstack([sparse.csr_matrix(draw(cells).astype(np.int32)) for cells in blocks])


def overdispersed(generator: np.random.Generator, mean: np.ndarray, dispersion: Any) -> np.ndarray:
    """Negative-binomial counts of variance μ + μ²/θ."""
    return generator.negative_binomial(dispersion, dispersion / (dispersion + mean))


def annotated(values: Any, labels: dict[str, np.ndarray], **slots: Any) -> "AnnData":
    """An AnnData with numbered names. ``labels`` are obs columns of numbers from 0."""
    import anndata as ad  # absent from accelerator images, where the rest still imports
    import pandas as pd

    obs = pd.DataFrame(index=[f"cell{j + 1}" for j in range(values.shape[0])])
    for column, codes in labels.items():
        names = [f"{column.split('_')[-1]}{k + 1}" for k in range(codes.max() + 1)]
        obs[column] = pd.Categorical.from_codes(codes, names)
    var = pd.DataFrame(slots.pop("var", None), [f"gene{i + 1}" for i in range(values.shape[1])])
    return ad.AnnData(values, obs, var, **slots)
