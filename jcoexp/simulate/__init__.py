"""Simulated data with known truth. Draws use NumPy, whose streams do not change with JAX."""

from jcoexp.simulate.artefacts import artefact_tissue
from jcoexp.simulate.cohorts import (
    abundance_cohort,
    overlapping_programs,
    planted_modules,
    splatter_cohort,
)
from jcoexp.simulate.modular import modular_tissue
from jcoexp.simulate.paper import paper_tissue
from jcoexp.simulate.unrelated import null_tissue

__all__ = [
    "abundance_cohort",
    "artefact_tissue",
    "modular_tissue",
    "null_tissue",
    "overlapping_programs",
    "paper_tissue",
    "planted_modules",
    "splatter_cohort",
]
