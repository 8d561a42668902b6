"""The arguments that the reproductions share."""

import argparse
import logging
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"


def parser(description: str | None, name: str) -> argparse.ArgumentParser:
    """Takes the folder of reference data, which docs/reproductions.md describes, and an output."""
    logging.basicConfig(format="%(message)s")
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of reference data")
    arguments.add_argument("-o", "--output", type=Path, default=Path("results", name))
    return arguments
