"""One network for each cell type. These are priors with one-hot weights, to use with ν → ∞."""

import jax
import numpy as np
from pydantic import PositiveFloat

from jcoexp.baselines.wgcna import adjacency, topological_overlap
from jcoexp.cssn import Prior, Tissue
from jcoexp.errors import InputError
from jcoexp.pairs import from_triangle, to_triangle


def own_type(tissue: Tissue) -> Prior:
    """CTS: the Pearson correlations of the cell's own type."""
    return Prior(jax.nn.one_hot(tissue.types, tissue.n_types), tissue.type_covariances)


def type_overlap(tissue: Tissue, *, power: PositiveFloat | list[PositiveFloat] = 4) -> Prior:
    """WGCNA: the unsigned topological overlap of the cell's own type, at one power or one a type."""
    weights, correlations = jax.nn.one_hot(tissue.types, tissue.n_types), tissue.type_covariances
    if np.shape(power) not in {(), (len(correlations),)}:
        raise InputError(
            f"power={power} must be one number, or one for each of the {len(correlations)} types."
        )
    overlaps = [
        to_triangle(np.asarray(topological_overlap(adjacency(from_triangle(triangle), each))))
        for triangle, each in zip(
            correlations, np.resize(power, len(correlations)).tolist(), strict=True
        )
    ]
    return Prior(weights, np.array(overlaps))
