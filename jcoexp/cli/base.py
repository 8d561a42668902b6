"""Flags made from option models."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from cyclopts import Group, Parameter

import jcoexp as jx
from jcoexp.cli.outputs import require_other
from jcoexp.options import Options, PrepareOptions, ReadOptions
from jcoexp.options.base import SYNONYMS
from jcoexp.options.text import as_flags, from_text, to_text

Output = Annotated[Path, Parameter(alias="-o")]
Command = Callable[..., Any]
OPTIONS = Group("Options", sort_key=1)
WRITTEN = ("output", "save", "checkpoint")
GROUPS: dict[type[Options], Group] = {
    ReadOptions: Group("Reading", sort_key=2),
    PrepareOptions: Group("Preparing", sort_key=3),
}


def with_flags(*models: type[Options]) -> Callable[[Command], Command]:
    """Give a command a flag for each option of ``models``, and pass those typed as ``**options``.

    An option that several models have is one flag, described by the first. An output that is
    one of the command's inputs is refused.
    """
    homes: dict[str, type[Options]] = {}
    for model in models:
        homes |= {name: model for name in model.model_fields if name not in homes}
    aliases = {alias: model for model in models if (alias := model.alias()) and alias not in homes}

    def decorate(function: Command) -> Command:
        def command(*args: Any, **typed: Any) -> Any:
            for name in typed.keys() & homes.keys():
                if isinstance(typed[name], str):
                    typed[name] = _value(typed[name], homes[name].model_fields[name].annotation)
            read = [
                value
                for name, value in typed.items()
                if name not in WRITTEN and (isinstance(value, Path) or _is_path(homes, name))
            ]
            try:
                for name in ("output", "save"):
                    require_other(typed.get(name), args, read)
                return function(*args, **typed)
            except jx.InputError as error:
                raise jx.InputError(as_flags(str(error), homes)) from error

        *own, _ = inspect.signature(function).parameters.values()
        parameters = [*own, *(_flag(model, name) for name, model in homes.items())]
        parameters += [
            _flag(model, SYNONYMS[k]).replace(name=k, default=None) for k, model in aliases.items()
        ]
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def options_of(model: type[Options], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the typed options that ``model`` takes, once it has accepted them."""
    own = {
        name: value for name, value in typed.items() if name in {*model.model_fields, model.alias()}
    }
    model.parse(own)
    return own


def _is_path(homes: Mapping[str, type[Options]], name: str) -> bool:
    return name in homes and "Path" in str(homes[name].model_fields[name].annotation)


def _value(text: str, annotation: Any) -> Any:
    """Names and paths stay text, even those such as 1_367 that TOML reads as numbers."""
    if annotation in (str, str | None, Path, Path | None):
        return text
    if annotation == list[str] | None and not text.startswith("["):
        return [name.strip() for name in text.split(",")]
    return from_text(text)


def _flag(model: type[Options], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    plain = field.annotation is bool or get_origin(field.annotation) is Literal
    details = Parameter(
        help=field.description,
        group=GROUPS.get(model, OPTIONS),
        show_default=field.default is not None,
        negative=None if field.default is True else (),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default if plain or field.default is None else to_text(field.default),
        annotation=Annotated[field.annotation if plain else str | None, details],
    )
