"""Values on a log scale, for scores, markers, clusters and the baselines."""

from dataclasses import dataclass

import anndata as ad
import numpy as np
from numpy.typing import DTypeLike

from jcoexp._adata.values import Values, read_values, size_factors
from jcoexp.devices import Backend, dense, read_rows, row_spans
from jcoexp.errors import InputError


@dataclass(frozen=True)
class Logged:
    """log(1 + counts at the median depth); values that are logged or scaled stay as they are."""

    values: Values
    depth: np.ndarray | None
    """Each cell's depth. None if the values are not counts."""
    typical: float = 1
    logarithm: bool = True
    """False leaves counts at the median depth, whose mean does not change with a cell's depth."""

    @classmethod
    def from_adata(
        cls, adata: ad.AnnData, layer: str | None, size_factor_key: str | None
    ) -> "Logged":
        values = read_values(adata, layer, Backend.from_options())
        if not values.linear:
            if size_factor_key is not None:
                raise InputError(
                    f"size_factor_key={size_factor_key!r} would have no effect, because "
                    f"{values.name} is logged or scaled already. Leave it out."
                )
            return cls(values, None)
        depth = size_factors(adata, size_factor_key, values) if size_factor_key else values.totals
        typical = float(np.median(depth[depth > 0])) if depth.any() else 1
        return cls(values, np.where(depth > 0, depth, typical), typical)

    @property
    def spans(self) -> list[slice]:
        return row_spans(self.values.matrix)

    def read(
        self, cells: slice | np.ndarray, genes: np.ndarray, dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        """Some cells and genes, dense."""
        block = dense(read_rows(self.values.matrix, cells, genes), dtype)
        if self.depth is None:
            return block
        scaled = block / self.depth[cells, None].astype(dtype)  # first, so that equal shares tie
        scaled *= self.typical
        return np.log1p(scaled, out=scaled) if self.logarithm else scaled

    def moments(self, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's mean and standard deviation."""
        first, sums = self.read(slice(0, 1), genes), np.zeros((2, len(genes)))
        for cells in self.spans:
            block = self.read(cells, genes) - first  # so that a constant gene gives exactly zero
            sums += block.sum(axis=0), np.einsum("cg,cg->g", block, block)
        mean, square = sums / len(self.values.totals)
        return first[0] + mean, np.sqrt(np.maximum(square - mean**2, 0))
