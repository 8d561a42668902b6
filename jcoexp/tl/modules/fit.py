"""``jx.tl.sclm``."""

import logging
from typing import Any

import anndata as ad
import numpy as np

from jcoexp._adata.cohorts import read_cohort
from jcoexp._adata.matrices import row_checksums
from jcoexp._adata.record import new_record, require_free, store, versions
from jcoexp._adata.stored_modules import module_slots, require_free_column
from jcoexp.devices import small_blas
from jcoexp.errors import InputError, listing
from jcoexp.io.checkpoints import CheckpointFolder
from jcoexp.options import FitOptions, SclmOptions, takes
from jcoexp.progress import backend_for
from jcoexp.sclm import Choice, Counts, Modules, choose_modules, find_modules
from jcoexp.sclm.model import parts
from jcoexp.tl.modules.stored_fit import remember_parts

log = logging.getLogger("jcoexp")

ONLY_FOR = {
    "covariates": "adaptive",
    "n_latent": "adaptive",
    "n_resamples": "adaptive",
    "grouping": "adaptive",
    "module_range": "paper",
}


@takes(SclmOptions)
def sclm(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Find gene modules that several count datasets share (Song et al., 2021).

    The count of gene i in cell j is negative binomial with log mean αⱼ + βⱼ · zᵢ, and β has an L1
    penalty. With ``method="paper"``, zᵢ ~ N(0, I) and the modules are k-means clusters of z. The
    adaptive method adds an intercept for each gene and dataset and the effects of any covariates.
    Its z is sparse, so each dimension is a program. It also groups the genes that vary together
    along β into modules, and leaves the others in none.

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
    ``varm["sclm_kme"]``, ``varm["sclm_z_nonzero"]``, ``obsm["sclm_usage"]``
        Under the adaptive method, each gene's correlation with each module, and the programs'
        members and usages; see `jx.get.programs`.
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
    _require_own_options(settings)
    counts, genes, values, batches, covariates, factors, priority = read_cohort(
        adata, settings, backend
    )
    fitting = settings.replace(
        penalty_strength=_strengths(settings.penalty_strength, batches.names)
    )
    given: dict[str, Any] = {"size_factors": factors, "priority": priority}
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
        **remember_parts(settings),
    )
    result = store(adata, module_slots(adata, key, genes, found, covariates, record), copy)
    return result if copy else None


def _require_own_options(settings: SclmOptions) -> None:
    for name, method in ONLY_FOR.items():
        value = getattr(settings, name)
        if settings.method != method and value and value != SclmOptions.model_fields[name].default:
            raise InputError(f"{name}={value!r} is an option of method={method!r} only. Pass that.")


def _report(found: Choice | Modules, settings: SclmOptions) -> None:
    if found.fit.status == "falling":
        log.warning("scLM stopped because its objective fell. Try fewer latent dimensions.")
    if found.fit.status == "max_rounds":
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
