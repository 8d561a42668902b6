"""Normalisers: from counts to values that are standardised within types."""

from jcoexp.cssn.normalize.expression import Cells, Expression, Normalization
from jcoexp.cssn.normalize.fitting import as_given, cpm, residuals, standardized
from jcoexp.cssn.normalize.source import RawTissue

NORMALIZERS = {"residuals": residuals, "cpm": cpm, "none": as_given}

__all__ = [
    "NORMALIZERS",
    "Cells",
    "Expression",
    "Normalization",
    "RawTissue",
    "as_given",
    "cpm",
    "residuals",
    "standardized",
]
