"""The ``jcoexp`` command. Nothing heavy is imported until a command runs."""

import inspect
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from cyclopts import App, Parameter

import jcoexp as jx
from jcoexp.options import CssnOptions, Options, SclmOptions
from jcoexp.options.text import as_flags, from_text, to_text

app = App(name="jcoexp", help=jx.__doc__, version=jx.__version__, result_action="return_value")

Output = Annotated[Path, Parameter(alias="-o")]
Command = Callable[..., Any]


def with_flags(model: type[Options]) -> Callable[[Command], Command]:
    """Give a command a flag for each option of ``model``, and pass those typed as ``**options``."""

    def decorate(function: Command) -> Command:
        def command(*args: Any, **typed: Any) -> Any:
            for name in typed.keys() & model.model_fields.keys():
                if isinstance(typed[name], str) and not _is_text(model, name):
                    typed[name] = from_text(typed[name])
            try:
                return function(*args, **typed)
            except jx.InputError as error:
                raise jx.InputError(as_flags(str(error), model.model_fields)) from error

        *own, _ = inspect.signature(function).parameters.values()
        parameters = [*own, *(_flag(model, name) for name in model.model_fields)]
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def _is_text(model: type[Options], name: str) -> bool:
    return model.model_fields[name].annotation in (str, str | None)


def _flag(model: type[Options], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    plain = field.annotation is bool or get_origin(field.annotation) is Literal
    details = Parameter(
        help=field.description,
        group="Options",
        show_default=field.default is not None,
        negative=None if field.default is True else (),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default if plain or field.default is None else to_text(field.default),
        annotation=Annotated[field.annotation if plain else str | None, details],
    )


@app.command
def demo(*, output: Output = Path("jcoexp-demo")) -> None:
    """Run both methods on simulated data, and save a result and a figure for each.

    Parameters
    ----------
    output
        The folder to write in.
    """
    from jcoexp.runs.demo import run_demo

    for line in run_demo(output):
        print(line, flush=True)


@app.command
@with_flags(CssnOptions)
def cssn(source: Path, /, *, output: Output, **options: Any) -> None:
    """Give every cell of a spatial slice its own gene network.

    Parameters
    ----------
    source
        An h5ad file or a zarr store.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    key = CssnOptions.parse(options).key_added
    jx.io.check_output(output)
    adata = jx.read(source)
    jx.tl.cssn(adata, **options)
    jx.write(adata, output)
    print(f"{jx.get.networks(adata, key)} written to {output}")


@app.command
@with_flags(SclmOptions)
def sclm(*sources: Path, output: Output, **options: Any) -> None:
    """Find gene modules that one or several count datasets share.

    Parameters
    ----------
    sources
        h5ad files or zarr stores. Several are several datasets, aligned by gene name.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    settings = SclmOptions.parse(options)
    if not sources:
        raise jx.InputError("Name at least one input file.")
    if len(sources) > 1 and output.resolve() in {source.resolve() for source in sources}:
        raise jx.InputError(f"The output {output} is one of several inputs. Name another file.")
    jx.io.check_output(output)
    adata = jx.read(sources, batch_key=settings.batch_key or "batch")
    jx.tl.sclm(adata, **options)
    jx.write(adata, output)
    record = adata.uns[settings.key_added]
    print(f"{record['n_modules']} modules ({record['status']}) written to {output}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A failure prints one message, and gives a non-zero status."""
    log, handler = logging.getLogger("jcoexp"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return app(arguments) or 0
    except (jx.InputError, OSError, MemoryError) as error:
        print(f"jcoexp: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
