"""Tools: compute on an AnnData, and store the result in it."""

from jcoexp.tl.modules import sclm
from jcoexp.tl.networks import cssn

__all__ = ["cssn", "sclm"]
