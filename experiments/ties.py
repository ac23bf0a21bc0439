"""Test models on clean clouds, and on the same clouds with noise that only breaks their ties.

    python -m experiments.ties RUN/model.pt ...

Each cloud gets one pass, as votes would average the difference away.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from octant_cnn.checkpoint.serialization import load_model
from octant_cnn.runs.datasets import create_datamodule
from octant_cnn.runs.distributed import DistributedContext
from octant_cnn.runs.evaluation import select_dataset
from octant_cnn.runs.trainer import build_trainer, guard_trainer_call
from octant_cnn.tasks import TASKS

NOISE = 1e-5
_METRICS = ("oa", "miou", "instance_miou")


def add_noise(batch: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    def perturb(xyz: np.ndarray) -> np.ndarray:
        return xyz + np.float32(NOISE) * rng.standard_normal(xyz.shape, np.float32)

    if "scene" in batch:
        return batch | {"scene": replace(batch["scene"], xyz=perturb(batch["scene"].xyz))}
    return batch | {"xyz": [torch.from_numpy(perturb(xyz.numpy())) for xyz in batch["xyz"]]}


def compare_with_noise(path: Path) -> str:
    card, network = load_model(path)
    point_count = card.preprocessing.points
    datamodule = create_datamodule(
        *select_dataset(card, {}, ()), points=point_count, evaluated_card=card
    )
    preprocessing = card.preprocessing.model_copy(update={"votes": 1})
    task = TASKS[card.architecture.task](card.model_copy(update={"preprocessing": preprocessing}))
    task.network = network
    trainer = build_trainer({"accelerator": "cpu"}, DistributedContext(), [])
    clean, rng, results = list(datamodule.test_dataloader()), np.random.default_rng(0), []
    for batches in (clean, [add_noise(batch, rng) for batch in clean]):
        with guard_trainer_call():
            trainer.test(task, iter(batches), verbose=False)
        results.append(task.metrics)
    return "  ".join(
        f"{key} {100 * results[0][key]:.2f} clean, {100 * results[1][key]:.2f} with noise"
        for key in _METRICS
        if key in task.metrics
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m experiments.ties", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    for model_path in parser.parse_args().models:
        print(f"{model_path}: {compare_with_noise(model_path)}", flush=True)
