"""Plots of a scLM fit."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from jcoexp import get
from jcoexp.io.record import open_record
from jcoexp.pl.canvas import CATEGORICAL, DIVERGING, axes


def latent(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """A heat map of z, with the genes sorted by module."""
    table = get.modules(adata, key).query("analysed").sort_values("module", kind="stable")
    z = table.filter(regex=r"^z\d+$")
    ax = module_rows(axes(ax), z.to_numpy(), table["module"], "z")
    ax.set(title="Genes in the latent space", xlabel="dimension")
    ax.set_xticks(range(z.shape[1]), [str(k + 1) for k in range(z.shape[1])], fontsize="small")
    return ax


def convergence(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """The objective in each round, measured from its last value."""
    record, ax = open_record(adata, key, "sclm"), axes(ax)
    trace = np.asarray(record["objective"])
    ax.plot(np.arange(1, len(trace) + 1), trace - trace[-1], ".-", color=CATEGORICAL[0])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    title = f"{record['status']}, acceptance {record['acceptance']:.2f}".capitalize()
    ax.set(title=title, xlabel="round", ylabel="objective − its last value")
    return ax


def module_rows(ax: Axes, values: Any, module: pd.Series, unit: str) -> Axes:
    """A heat map with a row a gene, where ``module`` is sorted and labels the rows."""
    norm = CenteredNorm(halfrange=max(float(np.quantile(np.abs(values), 0.99)), 1e-3))
    image = ax.imshow(values, DIVERGING, norm, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=unit)
    sizes = module.astype(object).fillna("none").value_counts(sort=False)
    ends = sizes.cumsum().to_numpy() - 0.5
    ax.set_yticks(ends - sizes.to_numpy() / 2, sizes.index, fontsize="small")
    for end in ends[:-1]:
        ax.axhline(end, color="black", linewidth=0.5)
    return ax
