"""The commands that run experiments and check hardware."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import jcoexp as jx
from jcoexp.cli.base import with_flags
from jcoexp.options import DeviceOptions


def run(
    config: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overrides: Annotated[
        list[str] | None, Parameter(name="--set", negative=(), json_list=False)
    ] = None,
) -> int:
    """
    Parameters
    ----------
    config
        A TOML file.
    output
        The folder of results; by default results/ and the config's name.
    overrides
        key=value, such as method.threshold=0.2. It may be repeated.
    """
    results = jx.run(config, output, overrides or ())
    print(results)
    return 1 if len(results.failed) else 0


def devices() -> None:
    from jcoexp.hardware import describe

    print(*describe(), sep="\n")


@with_flags(DeviceOptions)
def check(**options: Any) -> int:
    from jcoexp.hardware import differences

    backend = jx.devices.Backend.of(DeviceOptions.parse(options))
    print(f"{len(backend.devices)} × {backend.devices[0].device_kind} against one CPU device")
    agree = True
    for difference in differences(backend):
        print(difference, flush=True)
        agree &= difference.passed
    return 0 if agree else 1
