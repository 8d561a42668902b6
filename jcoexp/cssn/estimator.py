"""CSSN from end to end, as one function of a `Tissue` and a record of parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp.cssn.model import PRIOR_ALONE
from jcoexp.cssn.normalize import Cells, Normalization, RawTissue, cpm, residuals
from jcoexp.cssn.priors import Estimate, Prior, learned, neighbourhood
from jcoexp.cssn.threshold import by_fdr, fixed
from jcoexp.cssn.tissue import Tissue
from jcoexp.errors import InputError
from jcoexp.pairs import from_triangle, to_triangle


class Method(NamedTuple):
    """The parts of an estimator."""

    normalize: Callable[[RawTissue], tuple[Cells, Normalization]]
    """For counts. ``jx.get.cssn_data`` applies it, and `estimate` the others."""
    prior: Callable[[Tissue], Prior | Estimate]
    nu: Callable[[Tissue], Any]
    threshold: Callable[[Tissue, Prior | Estimate, Any], Any]


def twice_the_genes(tissue: Tissue) -> float:
    """The paper's ν."""
    return 2.0 * tissue.values.shape[1]


def prior_alone(tissue: Tissue) -> float:
    """A ν at which a cell's own products are lost in rounding: alone they are noise."""
    return tissue.values.shape[1] + 2 * PRIOR_ALONE


paper = Method(cpm, neighbourhood, twice_the_genes, fixed)
adaptive = Method(residuals, learned, prior_alone, by_fdr)
METHODS = {"paper": paper, "adaptive": adaptive}


class Fitted(eqx.Module):
    """Every cell's network, factored: ``posterior(values, weights, components, nu)`` builds them."""

    weights: Float[Array, "cells components"]
    triangles: Float[Array, "components pairs"]
    errors: Float[Array, "components pairs"] | None
    """The variance of the error in each entry of ``triangles``, if the prior gave it."""
    nu: Float[Array, "*cells"]
    threshold: Float[Array, ""]

    @property
    def components(self) -> Float[Array, "components genes genes"]:
        return from_triangle(self.triangles)


def estimate(
    data: Tissue,
    *,
    method: Method | None = None,
    prior: Callable[[Tissue], Prior | Estimate] | None = None,
    nu: Any = None,
    threshold: Any = None,
) -> Fitted:
    """Fit every cell's network. This jits and vmaps, if the parts do.

    ``prior``, ``nu`` and ``threshold`` replace the parts of ``method``, by default `adaptive`. The
    last two may be numbers, and ``nu`` one a cell.

    Examples
    --------
    >>> import jax, jcoexp as jx
    >>> data = jx.get.cssn_data(jx.simulate.modular_tissue(n_cells=200, n_genes=20))
    >>> jax.jit(lambda data: estimate(data, method=paper))(data).components.shape
    (4, 20, 20)
    """
    method = method or adaptive
    nu, threshold = (
        (method.nu if nu is None else nu),
        method.threshold if threshold is None else threshold,
    )
    with jax.default_matmul_precision("highest"):
        found = _as_triangles((prior or method.prior)(data), *data.values.shape)
        nu = nu(data) if callable(nu) else nu
        nu = nu if isinstance(nu, jax.Array | np.ndarray) else np.asarray(nu, float)
        if isinstance(nu, np.ndarray):
            _check_nu(nu, *data.values.shape)
        threshold = threshold(data, found, nu) if callable(threshold) else threshold
    errors = found.errors if isinstance(found, Estimate) else None
    return Fitted(found.weights, found.components, errors, nu, threshold)  # type: ignore[arg-type]


def _check_nu(nu: np.ndarray, n_cells: int, n_genes: int) -> None:
    if nu.shape not in {(), (n_cells,)}:
        raise InputError(f"nu has {nu.size} values for {n_cells} cells. Pass one, or one a cell.")
    if not (nu > n_genes + 1).all():
        raise InputError(
            f"nu must exceed the number of genes plus one, {n_genes + 1}, for the prior to have a "
            f"mean; found {nu.min():g}. The paper's is {2 * n_genes}."
        )


def _as_triangles(found: Any, n_cells: int, n_genes: int) -> Prior | Estimate:
    weights, *given = (each if isinstance(each, jax.Array) else np.asarray(each) for each in found)
    triangles = [to_triangle(a) if a.shape[1:] == (n_genes, n_genes) else a for a in given]
    for array, triangle in zip(given, triangles, strict=True):
        expected = (n_cells, len(triangle)), (len(triangle), n_genes * (n_genes + 1) // 2)
        if (jnp.shape(weights), triangle.shape) != expected:
            raise InputError(
                f"The prior returned weights of shape {weights.shape} and components of shape "
                f"{array.shape}. They must be ({n_cells}, k) and (k, {n_genes}, {n_genes})."
            )
    return (Prior if len(triangles) == 1 else Estimate)(weights, *triangles)
