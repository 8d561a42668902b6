"""scLM (Song et al., 2021): gene modules that several count datasets share."""

from jcoexp.sclm.adaptive import find_modules
from jcoexp.sclm.choice import Choice, choose_modules
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.driver import fit
from jcoexp.sclm.grouping import GROUPINGS, GroupingData, Modules
from jcoexp.sclm.inference.algorithm import EM, em
from jcoexp.sclm.inference.proximal import OPTIMIZERS, proximal_descent, proximal_gradient
from jcoexp.sclm.inference.samplers import SAMPLERS, hmc, mala, mclmc, nuts, random_walk
from jcoexp.sclm.inference.state import Cohort, State
from jcoexp.sclm.kmeans import cluster
from jcoexp.sclm.likelihoods import LIKELIHOODS, negative_binomial, poisson, zero_inflated
from jcoexp.sclm.model import Model, Parameters, log_likelihood
from jcoexp.sclm.penalties import PENALTIES, Penalty, elastic_net, lasso
from jcoexp.sclm.priors import PRIORS, Learned, non_negative, spike_and_slab
from jcoexp.sclm.result import Fit

__all__ = [
    "EM",
    "GROUPINGS",
    "LIKELIHOODS",
    "OPTIMIZERS",
    "PENALTIES",
    "PRIORS",
    "SAMPLERS",
    "Choice",
    "Cohort",
    "Counts",
    "Fit",
    "GroupingData",
    "Learned",
    "Model",
    "Modules",
    "Parameters",
    "Penalty",
    "State",
    "choose_modules",
    "cluster",
    "elastic_net",
    "em",
    "find_modules",
    "fit",
    "hmc",
    "lasso",
    "log_likelihood",
    "mala",
    "mclmc",
    "negative_binomial",
    "non_negative",
    "nuts",
    "poisson",
    "proximal_descent",
    "proximal_gradient",
    "random_walk",
    "spike_and_slab",
    "zero_inflated",
]
