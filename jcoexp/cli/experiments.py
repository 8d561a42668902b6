"""The commands that run experiments and check hardware."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import jcoexp as jx
from jcoexp.cli.base import app


@app.command
def run(
    config: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overrides: Annotated[
        list[str] | None, Parameter(name="--set", negative=(), json_list=False)
    ] = None,
) -> int:
    """Run the trials of a config that are not yet finished. The status is 1 if any fails.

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
