"""A config's values as cells of a table."""

from pathlib import Path
from typing import Any

from jcoexp.runs.config_files import Table
from jcoexp.runs.plan import as_json


def labelled(settings: list[Table]) -> list[Table]:
    """Each setting with numbers and text for values. Different functions of one name are numbered."""
    namesakes: dict[tuple[str, Any], list[Any]] = {}

    def label(key: str, value: Any) -> Any:
        known = namesakes.setdefault((key, text := _label(value)), [])
        if (objects := _objects(value)) not in known:
            known.append(objects)
        return f"{text} #{number + 1}" if (number := known.index(objects)) else text

    return [{key: label(key, value) for key, value in each.items()} for each in settings]


def _objects(value: Any) -> list[int]:
    """The ids of whatever in a swept value its label does not spell out."""
    if isinstance(value, dict | list):
        entries = value.values() if isinstance(value, dict) else value
        return [found for each in entries for found in _objects(each)]
    spelt = isinstance(value, str | int | float | Path | None) or hasattr(value, "tolist")
    return [] if spelt else [id(value)]


def _label(value: Any) -> Any:
    """A swept value as one cell of a table: ``{name = "csn", box = 0.2}`` is ``csn(box=0.2)``."""
    if isinstance(value, dict):
        head = next((key for key in ("name", "simulator", "dataset", "file") if key in value), "")
        options = ", ".join(f"{k}={_label(v)}" for k, v in value.items() if k != head)
        return f"{_label(value.get(head, ''))}({options})".removesuffix("()")
    return value if isinstance(value, str | int | float) else as_json(value).strip('"')
