"""GMT files: a gene set a line, as its name, a description and its genes, between tabs."""

import gzip
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from jcoexp.errors import InputError, listing
from jcoexp.io.atomic import replacing

WEIGHT = re.compile(r",\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
ACCESSION = re.compile(r"[A-Za-z-]+[:_]?\d{3,}")


def read_gmt(path: str | os.PathLike[str], *, described: bool = False) -> dict[str, list[str]]:
    """The gene sets of a GMT file, which may be gzipped, in the file's order.

    Comment lines (``#``), blank lines and weights after a gene (``TP53,0.8``) are ignored. A gene
    is listed once in a set, and lines with the same name are one set. With ``described``, a set
    that is named by an accession alone is called "its description (GO:0006103)".
    """
    source = Path(path).expanduser()
    sets: dict[str, dict[str, None]] = {}
    try:
        with (gzip.open if source.suffix == ".gz" else open)(
            source, "rt", encoding="utf-8-sig"
        ) as lines:
            for number, line in enumerate(lines, 1):
                name, *rest = _fields(line)
                if name.startswith("#") or not (name or any(rest)):
                    continue
                if not (name and rest):
                    raise InputError(
                        f"Line {number} of {source} is no gene set: {line.strip()[:60]!r}. A GMT "
                        "line has a name, a description and genes, separated by tabs."
                    )
                if described and ACCESSION.fullmatch(name) and re.search(r"\w\w\w", rest[0]):
                    name = name if "://" in rest[0] or rest[0] == name else f"{rest[0]} ({name})"
                genes = (WEIGHT.sub("", gene) if "," in gene else gene for gene in rest[1:] if gene)
                sets.setdefault(name, {}).update(dict.fromkeys(genes))
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError) as error:
        raise InputError(f"{source} cannot be read: {error}.") from error
    if not any(sets.values()):
        raise InputError(f"{source} has no gene set. Genes start in the third column of a GMT.")
    return {name: list(genes) for name, genes in sets.items() if genes}


def _fields(line: str) -> list[str]:
    """A spreadsheet quotes fields that hold commas. A quote that is never closed is plain text."""
    line = line if line.isascii() else unicodedata.normalize("NFC", line).replace("\xa0", " ")
    fields = [field.strip() for field in line.split("\t")]
    if '"' not in line:
        return fields
    return [
        field[1:-1].replace('""', '"').strip() if re.fullmatch('".*"', field) else field
        for field in fields
    ]


def write_gmt(
    sets: Mapping[str, Iterable[str]], path: str | os.PathLike[str], description: str = "jcoexp"
) -> None:
    """Write gene sets as GMT. On failure an existing file is left as it was."""
    rows = [[str(name), description, *map(str, genes)] for name, genes in sets.items()]
    broken = [field for row in rows for field in row if re.search(r"[\t\r\n]", field)]
    if broken := broken + [name for name, *_ in rows if name.startswith("#")]:
        raise InputError(
            f"A GMT cannot hold {listing(broken)}: no name may have a tab or a line break, and no "
            "set's name may start with #. Rename them."
        )
    with (
        replacing(path) as draft,
        (gzip.open if draft.suffix == ".gz" else open)(draft, "wb") as file,
    ):
        file.write("".join("\t".join(row) + "\n" for row in rows).encode())
