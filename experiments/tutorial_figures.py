"""Run the tutorials on the real data, and keep the figures that they save."""

import argparse
import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
INPUTS = ("cssn/*.h5ad", "real/*.h5ad", "genesets/*.gmt")
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow(page: Path, folder: Path) -> dict[str, Any]:
    """Run a page's code in a folder that holds its files, and return its variables."""
    variables: dict[str, Any] = {}
    with chdir(folder):
        for block in BLOCK.findall(page.read_text("utf-8")):
            exec(compile(block, str(page), "exec"), variables)
    return variables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference data")
    parser.add_argument("-o", "--output", type=Path, default=DOCS / "figures")
    parser.add_argument("--only", choices=["merfish", "modules"], help="one tutorial")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file in (file for pattern in INPUTS for file in arguments.data.resolve().glob(pattern)):
            (folder / file.name).symlink_to(file)
        for page in sorted(DOCS.glob(f"tutorial-{arguments.only or '*'}.md")):
            follow(page, folder)
        for figure in folder.glob("*.png"):  # 256 colours take a third of the bytes
            small = Image.open(figure).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            small.save(arguments.output / figure.name, optimize=True)


if __name__ == "__main__":
    main()
