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
def check(*, benchmark: bool = False, scale: float = 1, **options: Any) -> int:
    """
    Parameters
    ----------
    benchmark
        Also time both default methods, on a million cells and on 100,000.
    scale
        Multiplies those numbers of cells.
    """
    from jcoexp import hardware

    settings = DeviceOptions.parse(options)
    if not scale >= 0.001:
        raise jx.InputError(f"--scale {scale} leaves too few cells. Pass at least 0.001.")
    devices = jx.devices.Backend.of(settings).devices
    print(f"{len(devices)} × {devices[0].device_kind}, against the CPU in small blocks")
    print(f"jcoexp {jx.__version__}, {hardware.describe()[0]}, {settings.precision}")
    print("\n| Difference | Found | At most | Verdict |\n|---|--:|--:|---|")
    agree = True
    for each in hardware.differences(settings):
        verdict, agree = "ok" if each.passed else "DIFFERENT", agree and each.passed
        print(f"| {each.name} | {each.found:.2g} | {each.allowed:g} | {verdict} |", flush=True)
    if benchmark:
        print("\n| Work | First call, s | Warm, s |\n|---|--:|--:|")
        for name, first, warm in hardware.timings(settings, scale):
            print(f"| {name} | {first:.1f} | {warm:.1f} |", flush=True)
    return 0 if agree else 1
