"""How much of the difference between groups' networks an estimate gets right, in held-out cells."""

import numpy as np
from jaxtyping import Float

from jcoexp.errors import InputError


def recovered_difference(
    estimates: Float[np.ndarray, "groups genes genes"], held_out: list[Float[np.ndarray, "_ genes"]]
) -> float:
    """The share of the replicable difference between groups that their ``estimates`` recover.

    Each group's ``held_out`` values are cut in two, with correlations A and B. With every array
    measured from its mean over groups, the score is 1 − ⟨E − A, E − B⟩ / ⟨A, B⟩. The halves'
    sampling noise is independent, so it cancels: the truth scores 1, one network for all groups
    scores 0, and a noisy estimate less. Groups weigh as their held-out cells.
    """
    if len(held_out) < 2:
        raise InputError("A difference needs two groups with enough held-out cells.")
    pairs = np.triu_indices(estimates.shape[-1], 1)
    shares = np.array([len(values) for values in held_out]) / sum(map(len, held_out))

    def correlation(values: np.ndarray) -> np.ndarray:
        centred = (values - values.mean(axis=0)) * (np.ptp(values, axis=0) > 0)
        centred /= np.linalg.norm(centred, axis=0) + 1e-30
        return (centred.T @ centred)[pairs]

    halves = ([correlation(values[start::2]) for values in held_out] for start in (0, 1))
    estimate, first, second = (
        np.sqrt(shares)[:, None] * (each - shares @ each)
        for each in map(np.array, (estimates[:, *pairs], *halves))
    )
    return float(1 - np.vdot(estimate - first, estimate - second) / np.vdot(first, second))
