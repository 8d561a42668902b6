"""Replaceable parts: a function, named or given, and the values of its own options.

A part's positional parameters are fixed by the place where it plugs in. Its keyword-only
parameters are its options, and are validated against their annotations.
"""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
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

OptimizerSpec = Annotated[
    Any, PlainValidator(lambda spec: spec if hasattr(spec, "init") else _check_spec(spec))
]
"""A part that returns an optax transformation, or the transformation itself."""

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

    @property
    def short_name(self) -> str:
        """The name without its module."""
        return re.split("[.:]", self.name)[-1].strip("<>")

    @classmethod
    def resolve(
        cls,
        spec: Any,
        built_in: Mapping[str, Callable[..., Any]],
        path: str,
        n_arguments: int | None = None,
    ) -> "Part":
        """Find the function that ``spec`` names, and validate its options."""
        options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        target = options.pop("name")
        if isinstance(target, partial) and not target.args:
            options, target = target.keywords | options, target.func
        function = target if callable(target) else find(str(target), built_in, path)
        name = target if isinstance(target, str) else _import_path(function)
        return cls(
            name, function, dict(options_of(function, n_arguments).parse(options, f"{path}."))
        )


def find(name: str, built_in: Mapping[str, Callable[..., Any]], path: str) -> Callable[..., Any]:
    """The built-in function of that name, or the one at that import path."""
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


def options_of(function: Callable[..., Any], n_arguments: int | None = None) -> type[Options]:
    """The model of a function's options: keyword-only parameters, or all after ``n_arguments``."""
    try:
        hash(function)
    except TypeError:  # a callable object, such as a dataclass or one that holds arrays
        return _model(function, n_arguments)
    return _cached_model(function, n_arguments)


def _model(function: Callable[..., Any], n_arguments: int | None) -> type[Options]:
    base = getattr(function, "options", _PartOptions)
    parameters = list(inspect.signature(function).parameters.values())
    fields: dict[str, Any] = {
        each.name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for number, each in enumerate(parameters)
        if each.name not in {*base.model_fields, "ax", "copy"}
        and (
            each.kind is each.KEYWORD_ONLY
            or (
                each.kind is each.POSITIONAL_OR_KEYWORD
                and number >= (n_arguments or len(parameters))
            )
        )
    }
    if not fields:
        return base
    module = getattr(function, "__module__", __name__)  # where quoted annotations are looked up
    bases = (base,) if base is _PartOptions else (base, _PartOptions)
    return create_model("PartOptions", __base__=bases, __module__=module, **fields)


_cached_model = cache(_model)


class _PartOptions(Options, arbitrary_types_allowed=True, use_attribute_docstrings=False):
    """A user's options may be of any type, and their class has no source to read."""
