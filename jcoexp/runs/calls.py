"""A table of a config as a validated call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jcoexp.options import Part
from jcoexp.options.parts import find, options_of
from jcoexp.runs.config_files import Table, plain, rooted


@dataclass(frozen=True)
class Call:
    """A part, and those of its options that were stated."""

    part: Part
    given: Table

    @classmethod
    def from_config(
        cls,
        spec: Any,
        built_in: Mapping[str, Callable[..., Any]],
        path: str,
        offered: Table | None = None,
        n_arguments: int | None = None,
    ) -> "Call":
        """Validate ``spec``. It gets those ``offered`` options that it takes and does not state."""
        table = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        name = plain(table.pop("name"))
        function = name if callable(name) else find(str(name), built_in, path)
        fields = options_of(function, n_arguments).model_fields
        given = {key: value for key, value in (offered or {}).items() if key in fields}
        for key, value in table.items():
            is_path = key in fields and "Path" in str(fields[key].annotation)
            given[key] = rooted(value) if is_path and not _is_inline(value) else plain(value)
        part = Part.resolve({"name": name, **given}, built_in, path, n_arguments)
        stated = given.keys() | getattr(name, "keywords", {}).keys()  # a partial's too
        return cls(part, {key: part.options[key] for key in stated})

    def __call__(self, *args: Any, **more: Any) -> Any:
        return self.part.function(*args, **self.given, **more)

    def resolved(self) -> Table:
        """The name and every option, with defaults filled in."""
        return {"name": self.part.name, **self.part.options}


def _is_inline(value: Any) -> bool:
    """Whether this is a table of lists, such as gene sets, stated in place of their file."""
    return isinstance(value, Mapping) and all(isinstance(each, list) for each in value.values())
