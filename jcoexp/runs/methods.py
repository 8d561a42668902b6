"""The methods that a config can name."""

from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from jcoexp import cssn, tl
from jcoexp.options import Part
from jcoexp.runs.calls import Call
from jcoexp.sclm import GROUPINGS
from jcoexp.sclm.model import BUILT_IN

PARTS: dict[str, Any] = {
    "cssn": {
        "prior": cssn.PRIORS | {"auto": cssn.learned},
        "normalize": cssn.NORMALIZERS | {"auto": cssn.adaptive.normalize},
    },
    "sclm": BUILT_IN | {"grouping": GROUPINGS},
}


class Functions(Mapping[str, Callable[..., Any]]):
    """Some functions of a module, each of which is imported only if it is asked for."""

    def __init__(self, module: ModuleType, names: list[str]) -> None:
        self._module, self._names = module, names

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._names:
            raise KeyError(name)
        return getattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


METHODS = Functions(
    tl,
    [
        "cssn",
        "sclm",
        "cts",
        "wgcna",
        "csn",
        "cscore",
        "wgcna_modules",
        "csn_modules",
        "ltmg_modules",
        "pca_programs",
    ],
)


def parts_of(method: Call) -> dict[str, Part]:
    """The replaceable parts that a method's options name, validated."""
    options = method.part.options
    return {
        key: Part.resolve(options[key], built_in, f"method.{key}")
        for key, built_in in PARTS.get(method.part.name, {}).items()
        if options[key] is not None
    }
