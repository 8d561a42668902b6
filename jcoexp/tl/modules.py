"""``jx.tl.sclm``."""

import logging
from typing import Any

import anndata as ad
import numpy as np

from jcoexp.devices import processes
from jcoexp.errors import InputError, listing
from jcoexp.io.checkpoints import CheckpointFolder
from jcoexp.io.columns import Labels, labels, name_fractions
from jcoexp.io.matrices import row_checksums
from jcoexp.io.progress import backend_for
from jcoexp.io.record import new_record, require_free, store, versions
from jcoexp.io.stored_modules import module_slots, require_free_column
from jcoexp.options import FitOptions, SclmOptions, takes
from jcoexp.sclm import Counts, choose_modules
from jcoexp.sclm.model import parts
from jcoexp.tl.genes import choose_genes
from jcoexp.tl.values import read_values, require_counts, size_factors

log = logging.getLogger("jcoexp")

GENE_LIMIT, GENE_FALLBACK = 5000, 2000


@takes(SclmOptions)
def sclm(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Find gene modules that several count datasets share (Song et al., 2021).

    The count of gene i in cell j is negative binomial with log mean αⱼ + βⱼ · zᵢ, where
    zᵢ ~ N(0, I) and β has an L1 penalty. The modules are k-means clusters of z.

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
        Each gene's module. With ``key_added="k"`` the column is ``k_module``.
    ``varm["sclm_z"]``, ``varm["sclm_z_sd"]``
        The posterior mean and standard deviation of z.
    ``varm["sclm_dispersion"]``, ``obs["sclm_alpha"]``, ``obsm["sclm_beta"]``
        θ of each gene in each dataset, α and β.
    ``var["sclm_acceptance"]``, ``uns["sclm"]``
        The sampler's acceptance; the status, objective trace, model choice and settings.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.abundance_cohort(n_datasets=2, n_genes=30)
    >>> jx.tl.sclm(adata, n_modules=3)
    >>> adata.var["module"].value_counts().tolist()
    [10, 10, 10]
    """
    settings = SclmOptions.parse(options)
    key, backend = settings.key_added, backend_for(settings)
    require_free(adata, key, "sclm", copy)
    require_free_column(adata, key)
    batches = datasets(adata, settings.batch_key)
    values = read_values(adata, settings.layer, backend)
    require_counts(adata, values)
    factors = settings.size_factor_key and size_factors(adata, settings.size_factor_key, values)
    genes = choose_genes(
        adata, values, settings, batches.codes, limit=GENE_LIMIT, fallback=GENE_FALLBACK
    )

    own = processes.own_rows(adata.n_obs)
    counts = Counts(values.load(genes, backend.dtype, own, copy=False), batches.codes, backend)
    fitting = settings.replace(
        penalty_strength=_strengths(settings.penalty_strength, batches.names)
    )
    candidates = _candidates(settings, len(genes))
    given = {"size_factors": factors, "priority": name_fractions(adata.obs_names, settings.seed)}
    checkpoints = _checkpoints(counts, fitting, candidates, *given.values())
    choice = choose_modules(counts, candidates, fitting, checkpoints=checkpoints, **given)
    if choice.fit.status != "converged":
        log.warning(
            f"scLM was still improving after {settings.max_rounds} rounds. Raise max_rounds."
        )

    record = new_record("sclm", settings, batches=np.array(batches.names, object))
    result = store(adata, module_slots(adata, key, genes, choice, record), copy)
    return result if copy else None


def datasets(adata: ad.AnnData, key: str | None) -> Labels:
    """Each cell's dataset. Without the default column, there is one."""
    if key is None or (key == SclmOptions().batch_key and key not in adata.obs):
        return Labels(np.zeros(adata.n_obs, np.int32), ["all"])
    return labels(adata.obs, key, "batch_key")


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
    fitting |= {k: (part.name, part.options, part.source()) for k, part in parts(settings).items()}
    data = counts.gathered(row_checksums(counts.matrix)), counts.all_batches
    identity = versions()["jcoexp"], settings.method, settings.precision, fitting, *data, *rest
    return CheckpointFolder(settings.checkpoint, *identity)
