"""Dropping the dimensions of the published model that fit noise. It is discrete, and on the host."""

import numpy as np

from jcoexp.pairs import from_triangle
from jcoexp.sclm.inference.state import State


def without_noise(state: State, triangles: np.ndarray) -> State:
    """Keep only the principal axes of the fit that explain more than noise would, and at least one.

    In n × G independent values of unit variance, the best rank-one fit explains (√n + √G)², the
    edge of the Marchenko-Pastur law. θ adapts to an axis that fits noise, which can raise that by
    a half, so an axis must explain twice the edge. ``triangles`` are each gene's information.
    """
    cells, shared = state
    used = shared.free[1:] > 0
    z = np.asarray(shared.position[:, used], float)
    information = from_triangle(triangles.T.astype(float))[:, used][:, :, used]
    root = np.linalg.cholesky(z.T @ z / len(z))
    axes = root @ np.linalg.eigh(root.T @ information.mean(axis=0) @ root)[1][:, ::-1]
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)  # a sign that no library chooses
    z, information = z @ np.linalg.inv(axes).T, axes.T @ information @ axes
    explained = np.einsum("gl,gll->l", z**2, information)
    edge = 2 * (np.sqrt(len(cells.alpha)) + np.sqrt(len(z))) ** 2
    kept = explained >= min(edge, explained.max())
    if kept.all():
        return state
    place = (
        np.eye(len(kept), len(used))[np.cumsum(kept) - 1] * kept[:, None]
    )  # kept axes come first
    return State(
        cells._replace(beta=cells.beta[:, used] @ axes @ place),
        shared._replace(position=z @ place, free=np.append(shared.free[0], place.any(axis=0))),
    )
