"""How many dimensions the residuals have beyond those of noise."""

from typing import NamedTuple

import numpy as np

from jcoexp.pairs.squares import leading_axes

TRACY_WIDOM = 3.3
"""The 99.9th percentile of the largest eigenvalue of noise, in its own units above the edge."""


class Spectrum(NamedTuple):
    """The leading eigenvalues of the genes' correlation, their axes, and what noise would reach."""

    eigenvalues: np.ndarray
    axes: np.ndarray
    noise: float

    @property
    def n_signal(self) -> int:
        return int((self.eigenvalues > self.noise).sum())

    def evidence(self) -> dict[str, np.ndarray]:
        """A column a quantity, and a row a dimension."""
        count = len(self.eigenvalues)
        noise = np.full(count, self.noise)
        return {"n_latent": np.arange(count) + 1, "eigenvalue": self.eigenvalues, "noise": noise}


def spectrum(values: np.ndarray, most: int) -> Spectrum:
    """The axes of `Residuals.values` above noise, by deterministic parallel analysis (Dobriban and Owen, 2019).

    If cell j has independent values of variance dⱼ in G genes, the eigenvalues end at
    min over t > max d of G t + Σⱼ dⱼ t / (t − dⱼ). With equal cells that is (1 + √(G/n))².
    """
    n_genes = values.shape[1]
    eigenvalues, axes = leading_axes(values.T @ values, most)

    variance = np.einsum("cg,cg->c", values, values).astype(float) / n_genes + 1e-12
    t = variance.max() * (1 + np.geomspace(1e-3, 1e3, 100))
    edge = (n_genes * t + (variance * t[:, None] / (t[:, None] - variance)).sum(axis=1)).min()
    roots = np.sqrt([variance.sum() ** 2 / (variance @ variance), n_genes])
    wobble = (1 / roots).sum() ** (1 / 3) / roots.sum()
    return Spectrum(eigenvalues.astype(float), axes, float(edge * (1 + TRACY_WIDOM * wobble)))
