"""Tissues whose gene modules are wired together in some cells and not in others."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jcoexp.devices import spans
from jcoexp.simulate.common import annotated, drawn_counts, layout

if TYPE_CHECKING:
    from anndata import AnnData


def modular_tissue(
    *,
    n_cells: Annotated[int, Field(ge=2)] = 2000,
    n_genes: Annotated[int, Field(ge=2)] = 100,
    n_types: PositiveInt = 4,
    change: Literal["smooth", "type", "none"] = "smooth",
    module_size: Annotated[int, Field(ge=2)] = 10,
    correlation: Annotated[float, Field(ge=0, lt=1)] = 0.6,
    mean_count: PositiveFloat | None = None,
    depth_spread: NonNegativeFloat = 0.5,
    truth: bool = True,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """A slice in which the genes of a module correlate by ``correlation`` × its activity.

    Parameters
    ----------
    change
        What sets a module's activity, from 0 to 1. ``"type"``: each cell's own type.
        ``"smooth"``: the same, except that in the commonest type it changes smoothly across the
        slice. ``"none"``: it is 1 everywhere.
    mean_count
        If given, the values are sparse Poisson counts of about this mean, with log-normal depths
        whose logarithms have standard deviation ``depth_spread``. Otherwise they are normal.
    truth
        Store ``obsm["true_edges"]``, packed as `paper_tissue` does: the pairs of modules that
        are more than half active. It takes genes² / 16 bytes a cell. ``obsm["true_activity"]``
        and ``var["true_module"]`` are always stored.
    """
    generator = np.random.default_rng(seed)
    coordinates, types = layout(generator, n_cells, n_types, mixing=1.0)
    module = np.arange(n_genes) // module_size
    activity = _activity(generator, coordinates, types, module[-1] + 1, change)

    def latent(cells: slice) -> np.ndarray:
        share = correlation * activity[cells]
        common = np.sqrt(share) * generator.standard_normal(share.shape, np.float32)
        own = generator.standard_normal((len(share), n_genes), np.float32)
        return common[:, module] + np.sqrt(1 - share)[:, module] * own

    if mean_count is None:
        values = latent(slice(None))
    else:
        # Each term has variance s², so −s²/2 keeps the mean.
        level = generator.normal(0, 0.7, n_genes) + generator.normal(0, 0.5, (n_types, n_genes))
        level += np.log(mean_count) - (0.7**2 + 0.5**2 + 1 + depth_spread**2) / 2
        depth = generator.normal(0, depth_spread, (n_cells, 1))
        values = drawn_counts(
            n_cells,
            n_genes,
            lambda cells: generator.poisson(
                np.exp(depth[cells] + level[types[cells]] + latent(cells))
            ),
        )

    obsm = {"spatial": coordinates, "true_activity": activity}
    if truth:
        obsm["true_edges"] = _packed_edges((activity > 0.5) & (correlation > 0), module)
    return annotated(values, {"cell_type": types}, obsm=obsm, var={"true_module": module})


def _activity(
    generator: np.random.Generator,
    coordinates: np.ndarray,
    types: np.ndarray,
    n_modules: int,
    change: str,
) -> np.ndarray:
    by_type = (generator.random((types.max() + 1, n_modules)) < 0.5) | (change == "none")
    activity = by_type[types].astype(np.float32)
    if change == "smooth":
        cells = types == np.bincount(types).argmax()
        places = (coordinates[cells] - coordinates[cells].mean(axis=0)) / coordinates.std(axis=0)
        angle = generator.uniform(0, 2 * np.pi, n_modules)
        activity[cells] = (1 + np.tanh(2 * places @ [np.cos(angle), np.sin(angle)])) / 2
    return activity


def _packed_edges(active: np.ndarray, module: np.ndarray) -> np.ndarray:
    first, second = (module[genes] for genes in np.triu_indices(len(module), 1))
    blocks = spans(len(active), max(2**24 // len(first), 1))
    return np.vstack([np.packbits(active[c][:, first] & (first == second), axis=1) for c in blocks])
