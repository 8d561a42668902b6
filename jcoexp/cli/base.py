"""The application, and flags made from option models."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from cyclopts import App, Parameter

import jcoexp as jx
from jcoexp.options import Options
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
