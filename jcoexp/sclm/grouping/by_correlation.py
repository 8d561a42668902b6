"""The default grouping: correlation clustering of the residuals."""

from functools import partial
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from jcoexp.sclm.grouping.background import background_depth
from jcoexp.sclm.grouping.membership import Activities, assign_by_cut, assign_by_odds
from jcoexp.sclm.grouping.module_seeds import find_seeds
from jcoexp.sclm.grouping.records import Assignment, GroupingData
from jcoexp.sclm.grouping.resizing import resized
from jcoexp.sclm.grouping.significance import SphericityTest
from jcoexp.sclm.residuals import Residuals

Share = Annotated[float, Field(ge=0, le=1)]


def correlation(
    data: GroupingData,
    *,
    min_genes: Annotated[int, Field(ge=2)] = 4,
    false_modules: PositiveFloat = 1e-3,
    n_outliers: NonNegativeInt = 3,
    min_share: Share = 0.05,
    nested_cut: NonNegativeFloat = 0.5,
    seed_hold: NonNegativeFloat = 0.8,
    member_hold: NonNegativeFloat = 0.6,
    background_distance: NonNegativeFloat = 0.53,
    max_cross_loading: NonNegativeFloat = 0.08,
    weak_share: Share = 0.1,
    leak: NonNegativeFloat = 0.1,
    merge_above: Share = 0.5,
) -> Assignment:
    """Group the genes whose residuals correlate, and leave the others in no module.

    Where modules are distinct, any gene that follows one is a member, however weakly. Elsewhere,
    as in most real data, every gene follows some module a little, and a member must pass a cut.

    Parameters
    ----------
    min_genes
        The fewest genes of a module.
    false_modules
        The most modules that a search among independent genes finds, on average.
    n_outliers
        A module must be significant with this many cells, which add most to it, winsorized.
    min_share
        A group below this share of the largest is left to the search for nested modules.
    nested_cut
        The cut of that search, as a multiple of the main modules' cut.
    seed_hold, member_hold
        A gene leaves a main module to seed or to join a nested one if its partial correlation
        there exceeds this multiple of its correlation in the main one.
    background_distance
        A group follows depth alone if it is at most this far from the z of such a gene, as a
        share of the other groups' median distance.
    max_cross_loading
        Modules are distinct if their genes follow other modules by less than this share.
    weak_share
        The share of a distinct module's genes whose loading may be anywhere down to zero.
    leak
        The share of a member's loading that a gene in no module may have, as depth is inexact.
    merge_above
        To reach ``n_modules``, two modules that correlate more are merged before any is dropped.
    """
    search = partial(
        find_seeds,
        test=SphericityTest(data.residuals.depth_trend, false_modules, n_outliers),
        min_genes=min_genes,
        min_share=min_share,
        nested_cut=nested_cut,
        seed_hold=seed_hold,
        member_hold=member_hold,
    )
    searches = [(data.residuals, search(data.residuals))]
    if not data.fixed_depth:
        depth = background_depth(data, searches[0][1].labels, background_distance)
        rescaled = Residuals.from_counts(data.counts, depth)
        searches.insert(0, (rescaled, search(rescaled)))
    for residuals, seeds in searches:  # the background's depth holds only for distinct modules
        if distinct := Activities(residuals, seeds.labels).cross_loading() < max_cross_loading:
            break

    if data.n_modules:
        seeds = resized(seeds, residuals.correlation, data.n_modules, min_genes, merge_above)
    if not len(seeds.cut):
        labels, rule = seeds.labels, None
    elif distinct:
        residuals = residuals.without_depth()
        labels, rule = assign_by_odds(residuals, seeds, min_genes, weak_share, leak)
    else:
        labels, rule = assign_by_cut(residuals, seeds, min_genes)
    return Assignment(labels, residuals, rule, seeds.candidates, distinct)
