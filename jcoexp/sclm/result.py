"""What a fit returns."""

from typing import Literal

import equinox as eqx
import numpy as np

from jcoexp.sclm.model import Parameters


class Fit(eqx.Module):
    """A fitted model, with the posterior of z at its parameters."""

    parameters: Parameters
    draws: np.ndarray
    """Genes × draws × latent."""
    penalty_strength: np.ndarray
    """λ of each dataset."""
    objective: np.ndarray
    """Equation 11 in each round: log-likelihood plus log prior, less the penalty."""
    acceptance: np.ndarray
    """Each gene's mean acceptance probability over the draws."""
    divergences: np.ndarray
    used: np.ndarray
    """Whether each dimension explains more than noise. If not its β is 0, and z is the prior."""
    log_likelihood: float
    """At the posterior mean of z, without the penalty."""
    status: Literal["converged", "max_rounds"] = eqx.field(static=True)

    @property
    def z(self) -> np.ndarray:
        """Genes × latent: the posterior mean."""
        return self.draws.mean(axis=1) * self.used

    @property
    def z_sd(self) -> np.ndarray:
        """Genes × latent: the posterior standard deviation."""
        return self.draws.std(axis=1, ddof=1)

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
