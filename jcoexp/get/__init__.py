"""Fetch the results that ``jx.tl`` stored."""

from jcoexp.get.foreign_networks import scored
from jcoexp.get.model_data import cssn_data, sclm_data
from jcoexp.get.module_table import gene_lists, module_summary, modules
from jcoexp.get.network_queries import Networks, networks
from jcoexp.get.program_table import Programs, programs

__all__ = [
    "Networks",
    "Programs",
    "cssn_data",
    "gene_lists",
    "module_summary",
    "modules",
    "networks",
    "programs",
    "sclm_data",
    "scored",
]
