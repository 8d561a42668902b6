"""``jx.tl.sclm``."""

import logging
from typing import Any

import anndata as ad
import numpy as np

from jcoexp._adata.columns import name_fractions
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.matrices import row_checksums
from jcoexp._adata.record import new_record, require_free, store, versions
from jcoexp._adata.samples import read_samples
from jcoexp._adata.stored_modules import module_slots, require_free_column
from jcoexp._adata.values import Values, not_counts, read_values, require_some, size_factors
from jcoexp.devices import Backend, processes, small_blas
from jcoexp.errors import InputError, listing
from jcoexp.io.checkpoints import CheckpointFolder
from jcoexp.options import FitOptions, SclmOptions, takes
from jcoexp.progress import backend_for
from jcoexp.sclm import Choice, Counts, Modules, choose_modules, find_modules
from jcoexp.sclm.model import parts

log = logging.getLogger("jcoexp")

MOST_COVARIATES = 32
"""Each is one more dimension of every gene's chain."""
ONLY_FOR = {
    "covariates": "adaptive",
    "n_latent": "adaptive",
    "n_resamples": "adaptive",
    "module_range": "paper",
}


@takes(SclmOptions)
def sclm(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Find gene modules that several count datasets share (Song et al., 2021).

    The count of gene i in cell j is negative binomial with log mean αⱼ + βⱼ · zᵢ, where
    zᵢ ~ N(0, I) and β has an L1 penalty. With ``method="paper"`` the modules are k-means clusters
    of z. The adaptive method adds an intercept for each gene and dataset and the effects of any
    covariates. It groups the genes that vary together along β, and leaves the others in no module.

    Parameters
    ----------
    adata
        Cells × genes counts, which may be fractional.
    copy
        Return a copy that holds the result, and leave ``adata`` as it is.
    **options
        The fields of `jcoexp.options.SclmOptions`.

    Returns
    -------
    ``var["module"]``
        Each gene's module, or a missing value. With ``key_added="k"`` the column is ``k_module``.
    ``var["sclm_nearest"]``, ``["sclm_strength"]``, ``["sclm_hub_rank"]``, ``["sclm_probability"]``
        Under the adaptive method, the columns of `jx.get.modules`.
    ``varm["sclm_z"]``, ``varm["sclm_z_sd"]``
        The posterior mean and standard deviation of z.
    ``varm["sclm_dispersion"]``, ``obs["sclm_alpha"]``, ``obsm["sclm_beta"]``
        θ of each gene in each dataset, α and β.
    ``varm["sclm_intercept"]``, ``varm["sclm_effects"]``
        Under the adaptive method, each gene's intercepts and the effects of any covariates.
    ``var["sclm_acceptance"]``, ``uns["sclm"]``
        The sampler's acceptance; the status, objective trace, model choice and settings.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_cells=100, n_genes=60, n_modules=2, strength=1)
    >>> jx.tl.sclm(adata)
    >>> jx.get.module_summary(adata)["genes"].tolist()
    [25, 8]
    """
    settings = SclmOptions.parse(options)
    key, backend = settings.key_added, backend_for(settings)
    require_free(adata, key, "sclm", copy)
    require_free_column(adata, key)
    taken = np.atleast_1d(settings.covariates or []).tolist()
    batches = read_samples(adata, settings.batch_key, "batch_key", ignore=taken)
    _require_own_options(settings)
    covariates = covariates_of(adata, settings)
    values = read_counts(adata, settings, backend)
    factors = settings.size_factor_key and size_factors(adata, settings.size_factor_key, values)
    genes = choose_genes(adata, values, settings, batches.codes)

    own = processes.own_rows(adata.n_obs)
    matrix = values.load(genes, backend.dtype, own, copy=False)
    counts = Counts(matrix, batches.codes, backend, covariates=covariates.standardised)
    fitting = settings.replace(
        penalty_strength=_strengths(settings.penalty_strength, batches.names)
    )
    given: dict[str, Any] = {
        "size_factors": factors,
        "priority": name_fractions(adata.obs_names, settings.seed),
    }
    given["checkpoints"] = _checkpoints(counts, fitting, *given.values())
    found: Choice | Modules
    with small_blas(len(genes)):
        if settings.method == "paper":
            found = choose_modules(counts, _candidates(settings, len(genes)), fitting, **given)
        else:
            found = find_modules(counts, fitting, depth=values.totals, **given)
    _report(found, settings)

    record = new_record(
        "sclm",
        settings.replace(batch_key=batches.key),
        batches=np.array(batches.names, object),
        source=values.layer,
    )
    result = store(adata, module_slots(adata, key, genes, found, covariates, record), copy)
    return result if copy else None


def read_counts(adata: ad.AnnData, settings: SclmOptions, backend: Backend) -> Values:
    """The counts to fit. The published method takes unlogged values as they are."""
    search = settings.method == "adaptive" and not settings.assume_counts
    values = read_values(adata, settings.layer, backend, search=search)
    if settings.method == "paper" and not (values.linear or settings.assume_counts):
        values = read_values(adata, settings.layer, backend)
    require_some(values)
    if settings.assume_counts and values.lowest >= 0:
        return values
    if not values.linear:
        raise not_counts(values, "load the raw data")
    if values.flaw and settings.method == "adaptive":
        raise not_counts(values, "pass assume_counts=True if these are counts")
    return values


def covariates_of(adata: ad.AnnData, settings: SclmOptions) -> Covariates:
    """The columns that ``settings`` name."""
    return Covariates.of(adata.obs, settings.covariates, MOST_COVARIATES, "batch_key")


def _require_own_options(settings: SclmOptions) -> None:
    for name, method in ONLY_FOR.items():
        value = getattr(settings, name)
        if settings.method != method and value and value != SclmOptions.model_fields[name].default:
            raise InputError(f"{name}={value!r} is an option of method={method!r} only. Pass that.")


def _report(found: Choice | Modules, settings: SclmOptions) -> None:
    if found.fit.status != "converged":
        log.warning(
            f"scLM was still improving after {settings.max_rounds} rounds. Raise max_rounds."
        )
    if found.modules.max() < 0:
        log.warning(
            "No modules: no group of genes varies together beyond depth, dataset and chance. "
            "method='paper' also groups genes by abundance, and always gives modules."
        )
    elif settings.n_modules and found.modules.max() + 1 < settings.n_modules:
        log.warning(
            f"The co-expressed genes fill only {found.modules.max() + 1} of the "
            f"{settings.n_modules} modules that n_modules asks for."
        )


def _candidates(settings: SclmOptions, n_genes: int) -> range:
    given = settings.n_modules
    fewest, most = settings.module_range if given is None else (given, given)
    if fewest > most:
        raise InputError(f"module_range={settings.module_range} must be (fewest, most).")
    return range(fewest, max(min(most, n_genes - 2), fewest) + 1)


def _strengths(strength: Any, batches: list[str]) -> Any:
    """Penalty weights that are given by name, in the order of the datasets."""
    if not isinstance(strength, dict):
        return strength
    if set(strength) != set(batches):
        raise InputError(
            f"penalty_strength names {listing(strength)}, but the datasets are {listing(batches, 20)}."
        )
    return [strength[name] for name in batches]


def _checkpoints(counts: Counts, settings: SclmOptions, *rest: Any) -> CheckpointFolder | None:
    """The folder's files are named by all that changes the result, which the device does not."""
    if settings.checkpoint is None:
        return None
    fitting = {name: getattr(settings, name) for name in FitOptions.model_fields}
    fitting |= parts(settings)
    data = counts.gathered(row_checksums(counts.matrix)), counts.all_batches, counts.all_covariates
    sizes = settings.n_modules, settings.module_range
    identity = versions()["jcoexp"], settings.precision, fitting, *sizes, *data, *rest
    return CheckpointFolder(settings.checkpoint, *identity)
