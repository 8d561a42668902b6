"""Every option, defined once for the Python functions, the command line and configs."""

from jcoexp.options.base import Options, takes
from jcoexp.options.common import DataOptions, DeviceOptions
from jcoexp.options.cssn import CssnOptions
from jcoexp.options.exporting import EdgeOptions, NetworkExportOptions
from jcoexp.options.parts import Part
from jcoexp.options.preparing import ClusterOptions, PrepareOptions
from jcoexp.options.reading import ReadOptions
from jcoexp.options.sclm import AdaptiveOptions, FitOptions, SclmOptions

__all__ = [
    "AdaptiveOptions",
    "ClusterOptions",
    "CssnOptions",
    "DataOptions",
    "DeviceOptions",
    "EdgeOptions",
    "FitOptions",
    "NetworkExportOptions",
    "Options",
    "Part",
    "PrepareOptions",
    "ReadOptions",
    "SclmOptions",
    "takes",
]
