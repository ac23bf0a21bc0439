"""Testing a room at the density of S3DIS: through the network whole, and subsampled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import octant_cnn
from experiments.benchmarks.harness import Row, measure_seconds
from octant_cnn.inference.scenes import label_scene
from octant_cnn.metadata import CELL_SIZE
from octant_cnn.preprocessing.scene import Scene

_DENSITY = 45_000  # points a square metre of floor
_NOISE = 0.005  # metres


def densify_room(room: Scene) -> Scene:
    """Noisy copies of the room's points."""
    area = np.count_nonzero(np.diff(room.cell_starts, axis=1)) * CELL_SIZE**2
    rng = np.random.default_rng(0)
    indices = rng.integers(len(room), size=int(_DENSITY * area))
    xyz = room.xyz[indices] + rng.normal(0, _NOISE, (len(indices), 3))
    return Scene.from_points(room.name, xyz, room.channels[indices], room.labels[indices])[0]


def measure() -> Iterator[Row]:
    task, data = octant_cnn.build(["task=semseg", "dataset=demo", "recipe=modern", "budget=cpu"])
    sparse_room, default = next(iter(data.test_dataloader()))["scene"], task.card.preprocessing
    label = partial(label_scene, task.network.eval())
    label(sparse_room, default)  # loads the kernels
    room, unlimited = densify_room(sparse_room), default.model_copy(update={"max_density": None})
    ours, whole = (measure_seconds(partial(label, room, p)) for p in (default, unlimited))
    yield f"{len(room):,} points: subsampled", ours, "s"
    yield f"{len(room):,} points: whole", whole, f"s, {whole / ours:.2f} x subsampled"
