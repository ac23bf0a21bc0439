"""Add the files of a new format version: `python -m tests.stored.store`. Never rewrite old ones."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import octant_cnn
from octant_cnn.checkpoint.migration import FORMAT_VERSION

RUNS = {
    "cls": "task=cls",
    "partseg": "task=partseg recipe=modern",
    "semseg": "task=semseg",
    "det": "task=det recipe=modern",
    "pointnet": "task=cls model=pointnet",
    "pointnet2": "task=partseg model=pointnet2",
    "pointsift": "task=cls model=pointsift",
}
TINY = ("dataset=demo", "budget=smoke", "budget.width_range=[8,8]", "trainer.max_epochs=10")


def outputs(path):
    """A stored model's answer for a fixed cloud."""
    model = octant_cnn.load(path)
    points = np.random.RandomState(0).randint(256, size=(64, 6)) / [128, 128, 128, 1, 1, 1]
    if model.task == "det":
        cloud = torch.tensor(points[None], dtype=torch.float32)
        with torch.no_grad():
            return model.network(
                cloud[..., :3], cloud[..., 3:4] / 256, torch.tensor([0])
            ).box.numpy()
    category = {"category": 0} if model.task == "partseg" else {}
    return model.predict(points[:, : 3 + len(model.channels)], **category).probabilities


if __name__ == "__main__":
    version = Path(__file__).parent / f"version{FORMAT_VERSION}"
    version.mkdir()
    for name, overrides in RUNS.items():
        with tempfile.TemporaryDirectory() as run:
            command = [sys.executable, "-m", "src.train", *overrides.split(), *TINY]
            subprocess.run([*command, f"output_dir={run}"], check=True)
            (folder := version / name).mkdir()
            whole = ["last.ckpt", "run.json", "metrics.json", "metrics.csv", "confusion.json"]
            for file in ["model.pt", *whole * (name == "cls")]:
                shutil.copy(Path(run, file), folder)
        expected = outputs(folder / "model.pt").astype(float).round(6)
        (folder / "expected.json").write_text(json.dumps(expected.tolist()) + "\n")
