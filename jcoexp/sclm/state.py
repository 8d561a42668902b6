"""The state of a fit, which lives on the host in float64."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Parameters
from jcoexp.sclm.residuals import dataset_weights

OF_CELLS = ("alpha", "beta", "damping")


@dataclass(frozen=True)
class State:
    """Everything that one round hands to the next.

    With intercepts, β ends in a constant and the covariates, and z in a gene's effects of them.
    """

    z: np.ndarray
    step_size: np.ndarray
    information: np.ndarray
    dispersion: np.ndarray
    strength: np.ndarray
    penalty_slope: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    damping: np.ndarray
    free: np.ndarray
    """For α and each dimension of β, whether it is fitted."""
    weight: np.ndarray
    """Of a cell of each dataset, in the density of z."""
    n_latent: int
    """The dimensions before those."""
    intercept: np.ndarray | None = None
    number: int = 0
    """Of the next round."""
    objective: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(
        cls,
        counts: Counts,
        parameters: Parameters,
        z: np.ndarray,
        strength: np.ndarray,
        free: np.ndarray,
    ) -> "State":
        """The state at the parameters of all cells. ``free`` covers α and the dimensions of z."""
        alpha, beta = (
            np.asarray(each, float)[counts.rows] for each in (parameters.alpha, parameters.beta)
        )
        n_genes, n_latent = z.shape
        intercept = (
            None if parameters.intercept is None else np.asarray(parameters.intercept, float)
        )
        weight = np.ones(len(counts.batch_sizes))
        if intercept is not None:
            z = np.column_stack([z, np.zeros(n_genes), np.asarray(parameters.effects)])
            beta = np.column_stack([beta, np.ones(len(beta)), counts.covariates])
            weight = dataset_weights(counts.batch_sizes)
        width = z.shape[1]
        return cls(
            z=z,
            step_size=np.ones(n_genes),
            information=np.zeros((n_genes, width, width)),
            dispersion=np.asarray(parameters.dispersion, float),
            strength=strength,
            penalty_slope=np.zeros(width),
            free=np.pad(free, (0, width - n_latent)),
            n_latent=n_latent,
            intercept=intercept,
            alpha=alpha,
            beta=beta,
            damping=np.zeros(len(beta)),
            weight=weight,
        )

    def for_genes(self, genes: np.ndarray) -> "State":
        """The same cells with some of the genes, for `cell_pass`."""
        intercept = None if self.intercept is None else self.intercept[:, genes]
        return replace(
            self, z=self.z[genes], dispersion=self.dispersion[:, genes], intercept=intercept
        )

    def to_arrays(self, counts: Counts) -> dict[str, np.ndarray]:
        """The state of all cells, which any number of processes or devices can go on from."""
        return {
            name: counts.gathered(value) if name in OF_CELLS else np.asarray(value)
            for name, value in vars(self).items()
            if value is not None
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], counts: Counts) -> "State":
        """The inverse of `to_arrays`."""
        fields: Any = {k: v[counts.rows] if k in OF_CELLS else v for k, v in arrays.items()}
        return cls(**fields | {name: int(arrays[name]) for name in ("number", "n_latent")})


def with_z(state: State, z: np.ndarray) -> State:
    """The state at another z, with the effect of the constant moved into the intercepts."""
    if state.intercept is None:
        return replace(state, z=z)
    constant = np.arange(z.shape[1]) == state.n_latent
    return replace(state, z=z * ~constant, intercept=state.intercept + z @ constant)


def with_depths(counts: Counts, state: State, size_factors: np.ndarray | None = None) -> State:
    """Give cells that share one β the α that fits their totals, or their size factors."""
    level = state.z[:, : state.n_latent] @ state.beta[0, : state.n_latent]
    level = level + (0 if state.intercept is None else state.intercept)
    expected = np.broadcast_to(np.exp(level).sum(axis=-1), len(counts.batch_sizes))
    alpha = np.log(counts.totals() / expected[counts.all_batches])
    if size_factors is not None:
        alpha = np.log(size_factors) + np.mean(alpha - np.log(size_factors))
    return replace(state, alpha=alpha[counts.rows])
