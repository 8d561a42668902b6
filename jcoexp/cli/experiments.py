"""The commands that run experiments and check hardware."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import jcoexp as jx
from jcoexp.cli.base import with_flags
from jcoexp.cli.outputs import is_same
from jcoexp.options import DeviceOptions


def run(
    config: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overrides: Annotated[
        list[str] | None, Parameter(name="--set", negative=(), json_list=False)
    ] = None,
    jobs: int = 1,
) -> int:
    """
    Parameters
    ----------
    config
        A TOML file, or the folder of a run to go on with.
    output
        The folder of results; by default results/ and the config's name.
    overrides
        key=value, such as method.threshold=0.2. It may be repeated.
    jobs
        The trials to run side by side, one to a device where there are several.
    """
    results = jx.run(config, output, overrides or (), jobs=jobs)
    print(results)
    return 1 if len(results.failed) else 0


def compare(
    folder: Path,
    /,
    *,
    reference: Annotated[list[str] | None, Parameter(negative=(), json_list=False)] = None,
    metrics: Annotated[
        list[str] | None, Parameter(name="--metric", negative=(), json_list=False)
    ] = None,
    outputs: Annotated[
        list[Path] | None, Parameter(name=["--output", "-o"], negative=(), json_list=False)
    ] = None,
) -> None:
    """
    Parameters
    ----------
    folder
        That of a run.
    reference
        key=value, such as method.method=paper: the setting that the others are paired with.
    metrics
        A metric to show; by default all, and the time. It may be repeated.
    outputs
        A file that ends in .tex, .md, .csv, .xlsx, .png, .pdf or .svg. It may be repeated.
    """
    from jcoexp.io.input_files import RUN_FILES
    from jcoexp.runs import typesetting

    for path in outputs or ():
        typesetting.check_comparison_path(path)
        if any(is_same(path, folder / name) for name in RUN_FILES):
            raise jx.InputError(f"The output {path} belongs to the run. Name another file.")
    table = jx.compare(folder, reference or (), metrics=metrics)
    for path in outputs or ():
        typesetting.write_comparison(table, path)
    print(typesetting.laid_out(table).to_string(index=False), typesetting.caption(table), sep="\n")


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
    devices = jx.devices.Backend.from_options(settings).devices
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
