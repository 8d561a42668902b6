import ast
import subprocess
import sys
from pathlib import Path

import jcoexp

LEVELS = [
    {"errors"},
    {"options"},
    {"devices"},
    {"pairs"},
    {"cssn", "sclm"},
    {"baselines", "metrics", "simulate"},
    {"progress"},
    {"_adata"},
    {"get"},
    {"io", "datasets"},
    {"pp"},
    {"tl"},
    {"pl", "hardware"},
    {"runs"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: number for number, names in enumerate(LEVELS) for name in names}
ROOT = Path(jcoexp.__file__).parent


def used_by(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jcoexp":
            yield from node.module.split(".")[1:2] or (each.name for each in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "jx":
            yield node.attr


def level_of(file):
    return LEVEL[file.relative_to(ROOT).with_suffix("").parts[0]]


def test_imports_run_one_way():
    upward = [
        (str(file.relative_to(ROOT)), name)
        for file in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}
        for name in used_by(file)
        if LEVEL.get(name, 0) > level_of(file)
    ]
    assert not upward


def test_the_cores_need_no_anndata():
    cores = [name for name, level in LEVEL.items() if level < LEVEL["progress"]]
    code = f"import sys, {', '.join(f'jcoexp.{name}' for name in cores)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jax" in loaded
    assert not {"anndata", "scanpy", "pandas", "sklearn", "matplotlib"} & set(loaded)
