"""What a fit returns."""

from dataclasses import replace
from typing import Literal

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from jcoexp.sclm.inference.state import State
from jcoexp.sclm.model import Parameters


class Fit(eqx.Module):
    """A fitted model, with the posterior of z at its parameters."""

    parameters: Parameters
    draws: Float[Array, "genes draws latent"]
    z: Float[Array, "genes latent"]
    """The posterior mean."""
    z_sd: Float[Array, "genes latent"]
    probability: Float[Array, "genes latent"]
    """That z is not zero. Under a prior with no spike, 1 less twice that of the other sign."""
    objective: Float[Array, " rounds"]
    """Equation 11 in each round: log-likelihood plus log prior, less the penalty."""
    acceptance: Float[Array, " genes"]
    divergences: Float[Array, " genes"]
    used: Bool[Array, " latent"]
    """Whether each dimension explains more than noise. If not its β is 0, and z is the prior."""
    log_likelihood: Float[Array, ""]
    """At the posterior mean of z, without the penalty."""
    stopped: Bool[Array, ""]
    """Whether the last rounds gained less than the tolerance."""
    falling: Bool[Array, ""]
    """Whether the later rounds lost more than Monte Carlo error explains."""
    state: State
    """From which a fit can go on."""

    def leading(self, n_latent: int) -> "Fit":
        """Without the dimensions that only pad z. The state keeps them."""
        names = "draws", "z", "z_sd", "probability", "used"
        kept = {name: getattr(self, name)[..., :n_latent] for name in names}
        beta = np.asarray(self.parameters.beta)[:, :n_latent]
        return replace(self, parameters=replace(self.parameters, beta=beta), **kept)

    @property
    def status(self) -> Literal["converged", "falling", "max_rounds"]:
        return "falling" if self.falling else "converged" if self.stopped else "max_rounds"

    @property
    def penalty_strength(self) -> Float[Array, " batches"]:
        return self.state.shared.strength

    @property
    def learned(self) -> dict[str, dict[str, Array]]:
        """The `Learned` options of the ``"likelihood"`` and of the ``"prior"``."""
        return self.state.shared.learned

    @property
    def scale(self) -> np.ndarray:
        """The spread of z over genes. The penalty makes it wider than the prior's, unevenly."""
        return np.where(self.used, self.draws.std(axis=(0, 1)), 1)

    @property
    def bic(self) -> float:
        """−2 log L + (non-zero β) · log(genes × cells)."""
        beta = np.asarray(self.parameters.beta)
        size = np.log(len(beta) * len(self.draws))
        return float(-2 * self.log_likelihood + np.count_nonzero(beta) * size)
