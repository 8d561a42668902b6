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

    @property
    def short_name(self) -> str:
        """The name without its module."""
        return re.split("[.:]", self.name)[-1].strip("<>")

    def source(self) -> str:
        """The text of a user's function and of its modules, which tells when it was edited."""
        module = inspect.getmodule(self.function)
        if module is None or module.__name__.partition(".")[0] == "jcoexp":
            return ""
        file = Path(getattr(module, "__file__", None) or "")
        if file.suffix == ".py" and file.is_file():
            return "\n".join(_texts(file, module.__name__))
        code = getattr(self.function, "__code__", None)  # defined at a prompt or in a notebook
        return repr(self.function if code is None else (code.co_code, code.co_consts))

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


def _texts(file: Path, module: str) -> list[str]:
    """A module's text, with that of its package and of the neighbours that those import."""
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    installed = root.name in {"site-packages", "dist-packages"}
    texts, pending = {}, [file, *(root / module.partition(".")[0]).rglob("*.py")]
    while pending:
        if (each := pending.pop()) in texts or not each.is_file():
            continue
        texts[each] = each.read_text(encoding="utf-8-sig")
        for name in () if installed else _imported(texts[each]) - {"jcoexp"}:
            pending += [root / f"{name}.py", *(root / name).rglob("*.py")]
    return [texts[each] for each in sorted(texts)]


def _imported(text: str) -> set[str]:
    found = re.findall(r"^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+(.+))", text, re.MULTILINE)
    return {name for first, several in found for name in re.findall(r"\w+", first or several)}


def _import_path(function: Callable[..., Any]) -> str:
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


@cache
def options_of(function: Callable[..., Any], n_arguments: int | None = None) -> type[Options]:
    """The model of a function's options: keyword-only parameters, or all after ``n_arguments``."""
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


class _PartOptions(Options, arbitrary_types_allowed=True):
    """A user's options may be of any type."""
