"""Tissues of independent genes, with the features that pass for co-expression."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jcoexp.errors import InputError
from jcoexp.simulate.common import annotated, drawn_counts, layout, overdispersed

if TYPE_CHECKING:
    from anndata import AnnData


def null_tissue(
    *,
    n_cells: Annotated[int, Field(ge=2)] = 2000,
    n_genes: Annotated[int, Field(ge=2)] = 40,
    n_types: PositiveInt = 4,
    n_samples: PositiveInt = 1,
    values: Literal["normal", "heavy", "poisson", "overdispersed"] = "normal",
    mean_count: PositiveFloat = 1.0,
    mean_change: NonNegativeFloat = 0.0,
    variance_change: NonNegativeFloat = 0.0,
    n_planted: NonNegativeInt = 0,
    correlation: Annotated[float, Field(ge=-1, le=1)] = 0.5,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Slices in which no genes are correlated, except ``n_planted`` pairs in the left half.

    ``obs`` has the ``cell_type``, the ``region`` (left or right), and with several samples the
    ``sample`` and its ``condition``. ``var["true_pair"]`` numbers the planted pairs, or is −1.

    Parameters
    ----------
    values
        Normal; Student's t with 3 degrees of freedom; or counts of about ``mean_count`` at uneven
        depth, Poisson or negative binomial with θ = 0.5.
    mean_change, variance_change
        The amplitudes of a smooth wave in each gene's mean, and in the log of its deviation. For
        counts the first is in the log of the mean, and the second has no effect.
    correlation
        That of a planted pair's values or, for counts, of standard normal terms in their log means.
    """
    if 2 * n_planted > n_genes:
        raise InputError(f"n_planted={n_planted} needs {2 * n_planted} genes; n_genes={n_genes}.")
    generator = np.random.default_rng(seed)
    coordinates, types = layout(generator, n_cells, n_types, mixing=1.0)
    places, samples = (
        coordinates / coordinates.max(axis=0),
        generator.integers(n_samples, size=n_cells),
    )
    left, planted = places[:, 0] < 0.5, np.arange(n_genes) < 2 * n_planted
    frequency, phase = (
        generator.normal(0, 4, (2, 2, n_genes)),
        generator.uniform(0, 7, (2, 1, n_genes)),
    )
    level = generator.normal(0, 0.5, (n_types, n_genes)) + generator.normal(
        0, 0.3, (n_samples, 1, n_genes)
    )
    level += generator.normal(0, 1, n_genes)
    depth = generator.normal(0, 0.6, (n_cells, 1))

    def draw(cells: slice) -> np.ndarray:
        waves = np.sin(places[cells] @ frequency + phase)
        mean = level[samples[cells], types[cells]] + mean_change * waves[0]
        own = (
            generator.standard_t(3, mean.shape)
            if values == "heavy"
            else generator.normal(size=mean.shape)
        )
        first, second = (own[:, start : 2 * n_planted : 2] for start in (0, 1))
        shared = correlation * left[cells, None]
        second[:] = shared * first + np.sqrt(1 - shared**2) * second
        if values in {"normal", "heavy"}:
            return mean + own * np.exp(variance_change * waves[1])
        # The log-normal terms above have a mean of about e^0.85.
        rate = mean_count * np.exp(depth[cells] + mean + planted * own - 0.85)
        return (
            generator.poisson(rate) if values == "poisson" else overdispersed(generator, rate, 0.5)
        )

    drawn = (
        draw(slice(None)) if values in {"normal", "heavy"} else drawn_counts(n_cells, n_genes, draw)
    )
    labels = {"cell_type": types}
    if n_samples > 1:
        labels |= {"sample": samples, "condition": samples % 2}
    pair = np.where(planted, np.arange(n_genes) // 2, -1)
    adata = annotated(drawn, labels, obsm={"spatial": coordinates}, var={"true_pair": pair})
    adata.obs["region"] = np.where(left, "left", "right")
    return adata
