"""Options as they are typed on a command line."""

import re
import tomllib
from collections.abc import Iterable
from typing import Any


def from_text(text: str) -> Any:
    """A TOML value if ``text`` is one; else a list if it has commas; else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return [piece.strip() for piece in text.split(",")] if "," in text else text


def to_text(value: Any) -> str:
    """A default, as it would be typed."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def as_flags(message: str, names: Iterable[str]) -> str:
    """Spell the options that a message mentions as flags: ``m_info=3`` as ``--m-info 3``."""

    def flag(match: re.Match[str]) -> str:
        name, assignment = match[1], match[2]
        if not assignment and "_" not in name:  # an ordinary word, such as "genes"
            return name
        return f"--{name.replace('_', '-')}{' ' if assignment == '=' else ''}"

    options = "|".join(names)
    message = re.sub(r"\bPass layer=None\b", "Leave out --layer", message)
    return re.sub(rf"(?<![\w.'\"/-])({options})\b(=True|=(?= )|=)?", flag, message).replace(
        "  ", " "
    )
