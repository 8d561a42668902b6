"""Why JAX cannot use a GPU that the machine has."""

import os
import shutil
import subprocess
from importlib.metadata import distributions

NEEDS = {"cuda": (580, 7.5), "cuda12": (525, 5.2)}
"""Each extra's oldest driver and lowest compute capability, from JAX's guide to installation."""
PLUGINS = {"jax-cuda13-plugin": "cuda", "jax-cuda12-plugin": "cuda12"}


def why_no_gpu() -> str | None:
    """The cause and its remedy, or None if NVIDIA's driver shows no GPU."""
    if not (program := shutil.which("nvidia-smi")):
        return None
    query = [program, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    if found.returncode:
        return (
            f"nvidia-smi fails, so the driver is at fault: {(found.stdout + found.stderr).strip()}"
        )
    if not found.stdout.strip():
        return None
    name, driver, capability = found.stdout.splitlines()[0].rsplit(", ", 2)
    has = f"This machine has an {name}, with driver {driver} and compute capability {capability}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}:
        return f"{has}, but CUDA_VISIBLE_DEVICES hides it. Under Slurm, ask for --gpus=1."
    if (allowed := os.environ.get("JAX_PLATFORMS")) and not {"cuda", "gpu"} & {*allowed.split(",")}:
        return f"{has}, but JAX_PLATFORMS={allowed} leaves it out. Unset that."
    suited = [
        extra
        for extra, needs in NEEDS.items()
        if int(driver.partition(".")[0]) >= needs[0] and float(capability) >= needs[1]
    ]
    installed = {PLUGINS.get(each.name.replace("_", "-")) for each in distributions()}
    if not suited:
        return "{}. JAX needs at least driver {} and capability {}.".format(has, *NEEDS["cuda12"])
    if installed.isdisjoint(suited):
        first = "pip uninstall jax-cuda13-plugin jax-cuda13-pjrt, and " * ("cuda" in installed)
        return f'{has}. It needs the {suited[0]!r} extra: {first}pip install ".[{suited[0]}]".'
    return (
        f"{has}, which suit JAX's plugin. It may be full, or LD_LIBRARY_PATH may name another "
        "CUDA. JAX_PLATFORMS=cuda makes JAX print its own error."
    )
