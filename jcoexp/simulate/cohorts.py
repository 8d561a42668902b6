"""Cohorts of count datasets, with ``obs["batch"]`` and ``var["true_module"]``."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import expit

from jcoexp.errors import InputError
from jcoexp.simulate.common import annotated, drawn_counts, overdispersed

if TYPE_CHECKING:
    from anndata import AnnData

Sizes = PositiveInt | list[PositiveInt]


def abundance_cohort(
    *,
    n_datasets: PositiveInt = 3,
    n_cells: Sizes = 120,
    n_genes: PositiveInt = 180,
    n_modules: PositiveInt = 3,
    dispersion: PositiveFloat = 10,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Like scLM's cohorts 1 and 2: independent genes, in clusters of means from 1 to 100.

    ``n_cells`` is the size of every dataset, or of each.
    """
    generator = np.random.default_rng(seed)
    batch, module = _batches(n_cells, n_datasets), _equal_modules(n_genes, n_modules)
    means = np.geomspace(1, 100, n_modules) * generator.lognormal(0, 0.1, (n_datasets, n_modules))
    counts = drawn_counts(
        len(batch),
        n_genes,
        lambda cells: overdispersed(generator, means[batch[cells]][:, module], dispersion),
    )
    return annotated(counts, {"batch": batch}, var={"true_module": module})


def splatter_cohort(
    *,
    n_datasets: PositiveInt = 3,
    n_cells: Sizes = 240,
    n_genes: PositiveInt = 240,
    n_modules: PositiveInt = 4,
    fold_change: PositiveFloat = 2.5,
    batch_effect: NonNegativeFloat = 0.1,
    dropout_midpoint: float = 0.0,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Like scLM's cohorts 3 and 4: each module is raised in one group of cells.

    As in Splatter, gene means are gamma, depths and each batch's gene factors (of log standard
    deviation ``batch_effect``) are log-normal, and a count drops out with a probability that is
    logistic in its log mean, one half at ``dropout_midpoint``.
    """
    generator = np.random.default_rng(seed)
    batch, module = _batches(n_cells, n_datasets), _equal_modules(n_genes, n_modules)
    group = generator.integers(n_modules, size=len(batch))
    level = np.log(1 + generator.gamma(0.6, 60, n_genes))
    level = level + generator.normal(0, batch_effect, (n_datasets, n_genes))
    raised = np.log(fold_change) * generator.lognormal(0, 0.15, n_genes)
    depth = generator.normal(0, 0.2, len(batch)) + generator.normal(0, 0.5, n_datasets)[batch]

    def draw(cells: slice) -> np.ndarray:
        log_mean = (
            depth[cells, None] + level[batch[cells]] + raised * (group[cells, None] == module)
        )
        kept = generator.random(log_mean.shape) < expit(2 * (log_mean - dropout_midpoint))
        return kept * overdispersed(generator, np.exp(log_mean), 10)

    counts = drawn_counts(len(batch), n_genes, draw)
    return annotated(counts, {"batch": batch, "group": group}, var={"true_module": module})


def planted_modules(
    *,
    n_datasets: PositiveInt = 3,
    n_cells: Sizes = 500,
    n_genes: PositiveInt = 600,
    n_modules: NonNegativeInt = 6,
    assigned: Annotated[float, Field(gt=0, le=1)] = 0.55,
    strength: NonNegativeFloat = 0.35,
    means: tuple[PositiveFloat, PositiveFloat] = (0.3, 20),
    dispersion: PositiveFloat = 5,
    batch_effect: NonNegativeFloat = 0.3,
    depth_spread: NonNegativeFloat = 0.4,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Modules of unequal size that are unrelated to abundance, among genes in none (−1).

    Each module has a standard normal activity in every cell, ``obsm["true_activity"]``, which
    moves its genes' log means by about ``strength``. Gene means are log-uniform within
    ``means``. ``assigned`` is the share of genes in a module; with no modules all are independent.
    """
    generator = np.random.default_rng(seed)
    batch = _batches(n_cells, n_datasets)
    shares = np.linspace(3, 1, n_modules)
    sizes = np.rint(assigned * n_genes * shares / max(shares.sum(), 1)).astype(int)
    module = np.full(n_genes, -1)
    members = np.repeat(np.arange(n_modules), sizes)[:n_genes]
    module[generator.permutation(n_genes)[: len(members)]] = members

    loading = strength * generator.uniform(0.6, 1.4, n_genes) * (module == np.c_[:n_modules])
    activity = generator.standard_normal((len(batch), n_modules))
    level = generator.uniform(np.log(means[0]), np.log(means[1]), n_genes)
    level = level + generator.normal(0, batch_effect, (n_datasets, n_genes))
    depth = generator.normal(0, depth_spread, len(batch))
    depth += generator.normal(0, depth_spread, n_datasets)[batch]

    def draw(cells: slice) -> np.ndarray:
        log_mean = depth[cells, None] + level[batch[cells]] + activity[cells] @ loading
        return overdispersed(generator, np.exp(log_mean), dispersion)

    counts = drawn_counts(len(batch), n_genes, draw)
    obsm = {"true_activity": activity}
    return annotated(counts, {"batch": batch}, var={"true_module": module}, obsm=obsm)


def overlapping_programs(
    *,
    n_datasets: PositiveInt = 3,
    n_cells: Sizes = 800,
    n_genes: PositiveInt = 500,
    n_programs: PositiveInt = 8,
    members: Annotated[float, Field(gt=0, le=1)] = 0.1,
    falling: Annotated[float, Field(ge=0, le=1)] = 0.25,
    strength: PositiveFloat = 0.9,
    means: tuple[PositiveFloat, PositiveFloat] = (0.05, 3),
    dispersion: PositiveFloat = 6,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """Programs that share genes, each of which is on in 5% to 35% of the cells.

    A gene joins each program with probability ``members``, and a share of the members is ``falling``.
    The log fold changes, about ``strength``, are ``varm["true_loadings"]``, and the cells' usages
    ``obsm["true_usage"]``. Gene means are log-uniform within ``means``.
    """
    generator, batch = np.random.default_rng(seed), _batches(n_cells, n_datasets)
    shares = [members * falling, 1 - members, members * (1 - falling)]
    loadings = generator.choice([-1.0, 0, 1], (n_genes, n_programs), p=shares)
    loadings *= strength * generator.gamma(8, 1 / 8, loadings.shape)
    on = generator.random((len(batch), n_programs)) < generator.uniform(0.05, 0.35, n_programs)
    usage = on * generator.gamma(12, 1 / 12, on.shape)
    level = generator.uniform(*np.log(means), n_genes) + generator.normal(
        0, 0.3, (n_datasets, n_genes)
    )
    depth = generator.normal(0, 0.4, (len(batch), 1))

    def draw(cells: slice) -> np.ndarray:
        log_mean = depth[cells] + level[batch[cells]] + usage[cells] @ loadings.T
        return overdispersed(generator, np.exp(log_mean), dispersion)

    truth = {"varm": {"true_loadings": loadings}, "obsm": {"true_usage": usage}}
    return annotated(drawn_counts(len(batch), n_genes, draw), {"batch": batch}, **truth)


def _batches(n_cells: int | list[int], n_datasets: int) -> np.ndarray:
    if np.shape(n_cells) not in {(), (n_datasets,)}:
        raise InputError(f"n_cells={n_cells} must be one size, or one for each of {n_datasets}.")
    return np.repeat(np.arange(n_datasets), n_cells)


def _equal_modules(n_genes: int, n_modules: int) -> np.ndarray:
    return np.arange(n_genes) * n_modules // n_genes
