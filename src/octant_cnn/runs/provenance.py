"""The code and the machine that a run came from."""

import json
import os
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

_PACKAGES = (
    "octant-cnn",
    "torch",
    "pytorch-lightning",
    "numba",
    "numpy",
    "hydra-core",
    "torchmetrics",
)


def get_commit() -> str | None:
    """`$OCTANT_COMMIT`, the checkout's commit (`-dirty` if modified), or the installed one."""
    if configured_commit := os.environ.get("OCTANT_COMMIT"):
        return configured_commit
    root = Path(__file__).parents[3]
    if (root / ".git").exists() and (root / "conf").is_dir():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return (
                subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
                or None
            )
        except FileNotFoundError:
            return None
    # Only a distribution beside the imported package describes this source tree.
    installed = metadata.distributions(name="octant-cnn", path=[str(Path(__file__).parents[2])])
    distribution = next(iter(installed), None)
    origin = json.loads((distribution and distribution.read_text("direct_url.json")) or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def get_versions() -> dict[str, str]:
    """Omits a package that is not an installed distribution, such as a copied source tree."""
    installed = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed


def describe_hardware(device: torch.device, world_size: int = 1) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        name = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
    else:
        name = f"{platform.machine()} {device.type}"
    return name if world_size == 1 else f"{world_size} x {name}"
