"""Octant-CNN and its baselines for point clouds.

Importing the package is instant: torch and Hydra load when they are first needed.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from octant_cnn.data.datamodule import PointCloudDataModule
    from octant_cnn.inference.model import Model
    from octant_cnn.tasks import Task

__all__ = ["build", "build_network", "load"]

# OpenMP's idle threads spin for milliseconds, which makes two runs side by side ten times slower.
# It reads this when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "500")


def build(
    overrides: Sequence[str] = (), *, config_dir: str | os.PathLike[str] | None = None
) -> tuple[Task, PointCloudDataModule[Any]]:
    """The LightningModule and the DataModule that `octant-train` would make with `overrides`.

    It loads the data, which sizes the network. `config_dir` holds the user's own configs.
    """
    from octant_cnn.runs.builder import build_datamodule, build_task
    from octant_cnn.runs.config import compose
    from octant_cnn.runs.run_config import RunConfig

    config = RunConfig.from_hydra(compose(overrides, config_dir))
    datamodule = build_datamodule(config)
    return build_task(config, datamodule), datamodule


def build_network(
    overrides: Sequence[str] = (), *, config_dir: str | os.PathLike[str] | None = None
) -> nn.Module:
    """The untrained network that `octant-train` would make with `overrides`. Needs no data."""
    from octant_cnn.runs import sizing
    from octant_cnn.runs.config import compose
    from octant_cnn.runs.run_config import RunConfig

    config = RunConfig.from_hydra(compose(overrides, config_dir))
    return sizing.build_network(config)


def load(path: str | os.PathLike[str], device: str = "cpu", *, trust: Sequence[str] = ()) -> Model:
    """The trained model in a `model.pt`, or the packaged `"modelnet40"` or `"airborne"`.

    `trust` names the modules from which the file may import a backbone that is not ours.
    """
    from octant_cnn.inference.model import Model

    return Model.load(path, device, trust)
