"""Timing in new processes. This one loads nothing large, since a child inherits its peak memory."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

HERE = Path(__file__).parent
LONGEST_REPEATED = 45
"""A first call of more seconds than this is not made again: compilation is lost in it."""


class Input(NamedTuple):
    """A file, and the statements that write it at ``path``."""

    file: str
    recipe: str


class Case(NamedTuple):
    """Python statements, or a command that starts with ``jcoexp``.

    Statements see ``jx``, and ``path`` and ``adata`` if there is an input; what they leave in
    ``result`` is reported. ``$DATA``, ``$CONFIGS`` and ``$INPUT`` stand for paths.
    """

    name: str
    code: str
    source: Input | str | None = None
    setup: str = "adata = path and jx.read(path)"
    repeat: bool = True
    checkout: Path | None = None
    """Another version of jcoexp, to run in place of the installed one."""


def simulated(name: str, call: str, *then: str) -> Input:
    """The file of a simulator's data, after any further statements."""
    steps = [f"adata = jx.simulate.{call}", *then, "jx.write(adata, path)"]
    return Input(f"{name}.h5ad", "; ".join(steps))


def measure(case: Case, inputs: Path, data: Path | None) -> list[str]:
    """The cells of a case's row."""
    places = {"$DATA": data and data.resolve(), "$CONFIGS": HERE.parents[1] / "configs"}
    places["$INPUT"] = _path(case.source, inputs, places)
    with TemporaryDirectory(dir=inputs) as cache:
        try:
            if case.code.startswith("jcoexp"):
                words = [_filled(word, places) for word in shlex.split(case.code)]
                cold, *warm = (
                    _run(["-m", *words], cache, case.checkout) for _ in range(1 + case.repeat)
                )
                seconds = [cold.seconds, None, warm[0].seconds if warm else None]
                return _row(seconds, cold.peak, "")
            setup = f"path = {str(places['$INPUT'] or '')!r}; {case.setup}"
            most = LONGEST_REPEATED * case.repeat
            job = [_filled(setup, places), _filled(case.code, places), time.time(), most]
            done = _run([str(HERE / "worker.py"), json.dumps(job)], cache, case.checkout)
            *seconds, result = json.loads(done.output.splitlines()[-1])
            return _row(seconds, done.peak, result)
        except RuntimeError as error:
            return _row([None] * 3, None, f"failed: {error}")


def line(cells: list[str]) -> str:
    """A row of a Markdown table."""
    return f"| {' | '.join(cells)} |"


class _Done(NamedTuple):
    seconds: float
    peak: float
    output: str


def _run(arguments: list[str], cache: str, checkout: Path | None = None) -> _Done:
    """Run Python in an empty folder. The CLI's compiled programs go to ``cache``."""
    folders = [checkout and checkout.resolve(), HERE.parent, os.environ.get("PYTHONPATH")]
    paths = os.pathsep.join(map(str, filter(None, folders)))
    settings = os.environ | {"XDG_CACHE_HOME": cache, "MPLBACKEND": "agg", "PYTHONPATH": paths}
    with TemporaryDirectory(dir=cache) as folder, Path(folder, ".log").open("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments], cwd=folder, env=settings, stdout=log, stderr=log
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds, output = time.perf_counter() - start, Path(log.name).read_text()
    if process.returncode:
        raise RuntimeError((output.strip() or "killed").splitlines()[-1])
    return _Done(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def _path(source: Input | str | None, inputs: Path, places: dict) -> Path | None:
    if not isinstance(source, Input):
        return source and Path(_filled(source, places))
    if not (path := inputs / source.file).exists():
        recipe = f"import jcoexp as jx; path = {str(path)!r}; {_filled(source.recipe, places)}"
        _run(["-c", recipe], str(inputs))
    return path


def _filled(text: str, places: dict) -> str:
    for name, place in places.items():
        text = text.replace(name, str(place))
    return text


def _row(seconds: list[float | None], peak: float | None, result: str) -> list[str]:
    numbers = ["" if value is None else f"{value:.3g}" for value in (*seconds, peak)]
    return [*numbers, result]
