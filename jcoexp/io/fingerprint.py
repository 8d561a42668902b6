"""Hashes of values and functions, equal in two processes only if those would compute the same.

A pickle will not do: it names a function without its code, and its bytes vary between equal values.
"""

import copyreg
import dis
import hashlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from jcoexp.io.input_files import contents
from jcoexp.options import Part

DATA_FILE = re.compile(
    r"[^\n\0]{1,1000}\.(csv|tsv|txt|xlsx|parquet|gmt|mtx|h5|h5ad|hdf5|loom|zarr|np[yz]|json|toml"
    r"|ya?ml|pkl|pickle|rds|pt|safetensors|eqx)(\.(gz|bz2|xz|zip))?",
    re.IGNORECASE,
)
INSTALLED = {"site-packages", "dist-packages"}
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
TRANSPARENT = {"PjitFunction", "_lru_cache_wrapper"}
"""The wrappers of ``jax.jit`` and ``functools.cache``, which change no result."""


@dataclass(frozen=True)
class Fingerprint:
    """What identifies a value."""

    digest: str | None
    """None if some part cannot be hashed, such as an open file, a generator or a lock."""
    files: dict[Path, dict[str, str]]
    """The data files that it names, with the hashes of their contents."""


def fingerprint(value: Any) -> Fingerprint:
    """Hash a value, and the data files that it names.

    A user's function is its code, its module's text, its defaults, its closure and the globals that
    it uses. An object is its class and its pickled state. What a library exports is its name.
    """
    hasher = _Hasher()
    try:
        digest = hasher(value)
    except Exception:  # an object that cannot be pickled may raise anything
        return Fingerprint(None, {})
    places = {os.path.join(f, name) for f in hasher.folders for name in hasher.names}  # noqa: PTH118
    files = {Path(place): contents(Path(place)) for place in filter(os.path.exists, places)}
    named = sorted((file.name, sorted(found.items())) for file, found in files.items())
    return Fingerprint(_sha256(digest, repr(named)), files)


class _Hasher:
    """One walk over all that a value refers to."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.folders = {str(Path.cwd())}
        self._seen: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id its own
        self._texts: dict[str, str] = {}

    def __call__(self, value: Any) -> str:
        if isinstance(value, PurePath) or type(value) is str:
            self._note(value)
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle to {getattr(value, '__qualname__', type(value))}"
            parts = map(self, self._parts(value))
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, _sha256(type(value).__name__, *ordered)
        return self._seen[id(value)][1]

    def _note(self, path: str | PurePath) -> None:
        text = os.path.expanduser(path)  # noqa: PTH111, never raises
        if DATA_FILE.fullmatch(text):
            self.names.add(text)
        elif (isinstance(path, PurePath) or "/" in text) and os.path.isdir(text):  # noqa: PTH112
            self.folders.add(str(Path(text).absolute()))

    def _parts(self, value: Any) -> Any:
        """Simpler values that together decide this one."""
        if type(value) in (list, tuple) or isinstance(value, set | frozenset):
            return value
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, PurePath):
            return [value.as_posix()]
        if type(value) is np.ndarray:
            if value.dtype.kind in "OUT":
                return value.shape, value.tolist()
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Part):  # a part from an installed package may be upgraded
            text = self._text(_home(inspect.unwrap(value.function)))
            return value.name, value.function, value.options, text
        if isinstance(value, ModuleType):
            return value.__name__, "" if _is_library(vars(value)) else self._text(vars(value))
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return (
                value.co_code,
                value.co_exceptiontable,
                value.co_consts,
                value.co_names,
                arguments,
            )
        if _is_exported(value):
            return value.__module__, value.__qualname__
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, staticmethod | classmethod) or type(value).__name__ in TRANSPARENT:
            return [value.__wrapped__]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return [value.func]
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(state, str):  # a global, such as a ufunc or Ellipsis
            return type(value), getattr(value, "__module__", None), state
        return [list(each) if isinstance(each, Iterator) else each for each in state]

    def _function(self, function: FunctionType) -> list[Any]:
        scope, codes = function.__globals__, list(_nested(function.__code__))
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        own = [function.__code__, function.__defaults__, function.__kwdefaults__, cells]
        if _is_library(scope):  # made by a library's factory or decorator
            return own
        steps = [step for code in codes for step in dis.get_instructions(code)]
        loaded = {step.argval for step in steps if step.opname in {"LOAD_GLOBAL", "LOAD_NAME"}}
        used = {name: scope[name] for name in sorted(loaded & scope.keys())}
        names = sorted({name for code in codes for name in code.co_names})
        attributes = [
            (name, vars(module)[name])
            for module in (*used.values(), *cells)
            if isinstance(module, ModuleType) and not _is_library(vars(module))
            for name in names
            if name in vars(module)
        ]
        imported = [_located(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        texts = [self._text(home) for home in (scope, *imported) if not _is_library(home)]
        return [*own, _without_dunders(vars(function)), used, attributes, texts]

    def _class(self, kind: type) -> list[Any]:
        if _is_library(_home(kind)):
            return [kind.__module__, kind.__qualname__]
        members = {
            name: member
            for name, member in sorted(_without_dunders(vars(kind)).items())
            if name != "_abc_impl" and not inspect.ismemberdescriptor(member)
        }
        return [kind.__qualname__, kind.__bases__, members]

    def _text(self, scope: dict[str, Any]) -> str:
        """The hash of the source of the module that has these globals."""
        name, file = str(scope.get("__name__")), str(scope.get("__file__"))
        versioned = name.partition(".")[0] in {"jcoexp", *sys.stdlib_module_names}
        if (versioned and _is_library(scope)) or not file.endswith(".py"):
            return ""
        if file not in self._texts:
            self.folders.add(str(Path(file).absolute().parent))
            self._texts[file] = _sha256(*_sources(Path(file).absolute(), name))
        return self._texts[file]


def _home(value: Any) -> dict[str, Any]:
    """The globals of the module that defines a value; ``functools.wraps`` rewrites its name."""
    if isinstance(value, FunctionType):
        return value.__globals__
    return getattr(sys.modules.get(getattr(value, "__module__", "")), "__dict__", {})


def _located(module: str) -> dict[str, Any]:
    """The name and the file of a module's package, without importing it."""
    package = module.partition(".")[0]
    spec = importlib.util.find_spec(package) if package not in {"", "__main__"} else None
    return {"__name__": package, "__file__": spec and spec.origin}


def _is_library(scope: dict[str, Any]) -> bool:
    """Whether these are the globals of a module of jcoexp, of Python or of an installed package."""
    package, file = str(scope.get("__name__")).partition(".")[0], scope.get("__file__")
    if package == "__main__":
        return False
    if file in (None, "built-in", "frozen"):
        root = getattr(sys.modules.get(package), "__file__", None)  # of an extension's submodule
        return package in sys.stdlib_module_names or bool(INSTALLED & set(Path(root or "").parts))
    place = Path(str(file))
    installed = bool(INSTALLED & set(place.parts)) or place.is_relative_to(STANDARD_LIBRARY)
    return package == "jcoexp" or installed


def _is_exported(value: Any) -> bool:
    """Whether a library has this very function or class under its own name."""
    name, module = getattr(value, "__qualname__", None), getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(module, str) and _is_library(_home(value))):
        return False
    found = reduce(lambda at, key: getattr(at, key, None), name.split("."), sys.modules.get(module))
    return found is value


def _without_dunders(members: Any) -> dict[str, Any]:
    """Attributes without Python's own bookkeeping. Special methods are kept."""
    return {
        name: member
        for name, member in members.items()
        if not name.startswith("__")
        or (
            isinstance(member, FunctionType | staticmethod | classmethod) and "annotate" not in name
        )
    }


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _sources(file: Path, module: str) -> list[str]:
    """A module's text, with that of its package and of the neighbours that those import."""
    root = file.parents[min(module.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]
    texts, pending = {}, [file, *(root / module.partition(".")[0]).rglob("*.py")]
    while pending:
        if (each := pending.pop()) in texts or not each.is_file():
            continue
        texts[each] = each.read_text(encoding="utf-8-sig", errors="backslashreplace")
        for name in () if root.name in INSTALLED else _imported(texts[each]) - {"jcoexp"}:
            pending += [root / f"{name}.py", *(root / name).rglob("*.py")]
    return [texts[each] for each in sorted(texts)]


def _imported(text: str) -> set[str]:
    found = re.findall(r"^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+(.+))", text, re.MULTILINE)
    return {name for first, several in found for name in re.findall(r"\w+", first or several)}


def _sha256(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()
