"""scLM (Song et al., 2021): gene modules that several count datasets share."""

from jcoexp.sclm.adaptive import find_modules
from jcoexp.sclm.cell_step import update_cells
from jcoexp.sclm.choice import Choice, choose_modules
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.em import fit
from jcoexp.sclm.gene_step import sample_genes
from jcoexp.sclm.grouping import GROUPINGS, GroupingData, Modules
from jcoexp.sclm.kmeans import cluster
from jcoexp.sclm.likelihoods import LIKELIHOODS, negative_binomial, poisson
from jcoexp.sclm.model import Model, Parameters, log_likelihood
from jcoexp.sclm.penalties import PENALTIES, Penalty, elastic_net, lasso
from jcoexp.sclm.proximal import proximal_gradient
from jcoexp.sclm.result import Fit
from jcoexp.sclm.samplers import SAMPLERS, hmc, mala, random_walk

__all__ = [
    "GROUPINGS",
    "LIKELIHOODS",
    "PENALTIES",
    "SAMPLERS",
    "Choice",
    "Counts",
    "Fit",
    "GroupingData",
    "Model",
    "Modules",
    "Parameters",
    "Penalty",
    "choose_modules",
    "cluster",
    "elastic_net",
    "find_modules",
    "fit",
    "hmc",
    "lasso",
    "log_likelihood",
    "mala",
    "negative_binomial",
    "poisson",
    "proximal_gradient",
    "random_walk",
    "sample_genes",
    "update_cells",
]
