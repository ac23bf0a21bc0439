"""Frustum extraction and the whole evaluator command, on generated scenes."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from experiments.benchmarks.harness import Row, measure_seconds, run_command
from octant_cnn.data.kitti.dataset import KittiDataset, load_kitti
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.io.kitti.directories import write_results
from octant_cnn.io.kitti.objects import CLASSES

FRAME_COUNTS = (100, 1000)
REPEAT_COUNT = 3


def measure() -> list[Row]:
    """Repeatable times are the best of a few."""
    return [row for frame_count in FRAME_COUNTS for row in _measure_size(frame_count)]


def _measure_size(frame_count: int) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        mock.patch.dict(os.environ, OCTANT_CACHE=cache_directory),
    ):
        root = generate_kitti(frame_count // 2, frame_count // 2, seed=0)
        extraction_seconds = measure_seconds(lambda: load_kitti(root))
        cached_seconds = min(measure_seconds(lambda: load_kitti(root)) for _ in range(REPEAT_COUNT))
        data, results = load_kitti(root), Path(cache_directory) / "results"
        write_noisy_results(data, results)
        arguments = (
            "octant-kitti-eval",
            f"labels={data.directory.path}/label_2",
            f"detections={results}",
        )
        evaluation_seconds = min(
            measure_seconds(lambda: run_command(*arguments)) for _ in range(REPEAT_COUNT)
        )
    return [
        (f"KITTI frustum extraction, {frame_count} frames", extraction_seconds, "s"),
        (f"KITTI frustums from the cache, {frame_count} frames", cached_seconds, "s"),
        (f"octant-kitti-eval, {frame_count} frames", evaluation_seconds, "s"),
    ]


def write_noisy_results(data: KittiDataset, directory: Path) -> None:
    """Two detections near each label, so that matching has choices to make."""
    rng = np.random.default_rng(0)
    for frame in data.directory.list_frames():
        labels = data.read_frame_labels(frame)
        results = labels.select(np.flatnonzero(np.isin(labels.types, CLASSES)).repeat(2))
        results.box[:] += rng.normal(0, 0.08, results.box.shape)
        results.score[:] = rng.random(len(results))
        write_results(directory, frame, results)
