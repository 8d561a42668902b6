"""Replaceable parts: a function, named or given, and the values of its own options.

A part's positional parameters are fixed by the place where it plugs in. Its keyword-only
parameters are its options, and are validated against their annotations.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import GetPydanticSchema, PlainValidator, create_model
from pydantic_core.core_schema import float_schema

from jcoexp.errors import InputError, listing, suggestion
from jcoexp.options.base import Options


def _check_spec(spec: Any) -> Any:
    if isinstance(spec, str) or callable(spec) or (isinstance(spec, Mapping) and "name" in spec):
        return spec
    raise ValueError(
        "expected a name, an import path such as 'my_module:my_function', a function, or a table "
        "with a 'name' and its options (a penalty's weight is penalty_strength)"
    )


PartSpec = Annotated[Any, PlainValidator(_check_spec)]

Fraction = Annotated[Any, GetPydanticSchema(lambda *_: float_schema(ge=0, le=1))]
"""A part's option from 0 to 1, which is an array by the time compiled code calls the part."""


@dataclass(frozen=True)
class Part:
    """A function with validated options; calling the part passes them."""

    name: str
    function: Callable[..., Any]
    options: dict[str, Any]

    def __call__(self, *args: Any) -> Any:
        return self.function(*args, **self.options)

    def source(self) -> str:
        """The text of the file that defines a user's function, which tells when it was edited."""
        module = inspect.getmodule(self.function)
        if module is None or module.__name__.partition(".")[0] == "jcoexp":
            return ""
        file = Path(getattr(module, "__file__", None) or "")
        if file.suffix == ".py" and file.is_file():
            return file.read_text(encoding="utf-8")
        code = getattr(self.function, "__code__", None)  # defined at a prompt or in a notebook
        return repr(self.function if code is None else (code.co_code, code.co_consts))

    @classmethod
    def resolve(cls, spec: Any, built_in: Mapping[str, Callable[..., Any]], path: str) -> "Part":
        """Find the function that ``spec`` names, and validate its options."""
        options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        target = options.pop("name")
        if isinstance(target, partial) and not target.args:
            options, target = target.keywords | options, target.func
        function = target if callable(target) else _find(str(target), built_in, path)
        name = target if isinstance(target, str) else _import_path(function)
        return cls(name, function, dict(_options_of(function).parse(options, f"{path}.")))


def _find(name: str, built_in: Mapping[str, Callable[..., Any]], path: str) -> Callable[..., Any]:
    if name in built_in:
        return built_in[name]
    if not {".", ":"} & set(name):
        raise InputError(
            f"{path}={name!r} is not one of {listing(built_in, most=20)}, nor an import path such "
            f"as 'my_module:my_function'.{suggestion(name, built_in)}"
        )
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}={name!r} cannot be imported: {error}.") from error
    if not callable(function):
        raise InputError(f"{path}={name!r} is a {type(function).__name__}, not a function.")
    return function


def _import_path(function: Callable[..., Any]) -> str:
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


@cache
def _options_of(function: Callable[..., Any]) -> type[Options]:
    fields: dict[str, Any] = {
        name: (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    return create_model("PartOptions", __base__=_PartOptions, **fields)


class _PartOptions(Options, arbitrary_types_allowed=True):
    """A user's options may be of any type."""
