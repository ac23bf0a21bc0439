"""Generated batches for each task.

They are surfaces, since our kernels' work depends on how many points share a neighbour. Only
frustums repeat points, as real ones do.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from octant_cnn.data.kitti.dataset import KittiDataset, load_kitti
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.data.synthetic.rooms import generate_rooms
from octant_cnn.data.synthetic.shapes import generate_shapes
from octant_cnn.metadata import CELL_SIZE
from octant_cnn.preprocessing.blocks import (
    build_block_inputs,
    get_block_point_indices,
    list_block_origins,
)
from octant_cnn.preprocessing.center_view import build_frustum_batch

STREET_FRAME_COUNT = 12

Arrays = dict[str, np.ndarray]


class Batch(NamedTuple):
    inputs: dict[str, Tensor]  # a network's keyword arguments
    targets: dict[str, Tensor]


def generate_batch(
    task: str,
    batch_size: int,
    point_count: int,
    block_size: float | None = None,
    device: str = "cpu",
) -> Batch:
    if task == "semseg":
        arrays = _generate_room_blocks(batch_size, point_count, block_size or 1)
    elif task == "det":
        arrays = _generate_frustums(batch_size, point_count)
    else:
        arrays = _generate_shapes(batch_size, point_count, with_parts=task == "partseg")
    tensors = {name: torch.tensor(a, device=device).contiguous() for name, a in arrays.items()}
    inputs = {name: tensors.pop(name) for name in ("xyz", "features", "category") if name in arrays}
    return Batch(inputs, tensors)


def load_demo_streets() -> KittiDataset:
    return load_kitti(generate_kitti(STREET_FRAME_COUNT, STREET_FRAME_COUNT, seed=0))


def _generate_shapes(batch_size: int, point_count: int, with_parts: bool) -> Arrays:
    shapes = generate_shapes(batch_size, 1, point_count, seed=0).train
    xyz = shapes.xyz.reshape(len(shapes), -1, 3)
    if not with_parts:
        return {"xyz": xyz, "label": shapes.category}
    labels = shapes.parts.reshape(batch_size, point_count).astype(np.int64)
    return {"xyz": xyz, "category": shapes.category, "label": labels}


@cache
def _generate_room_blocks(batch_size: int, point_count: int, block_size: float) -> Arrays:
    rng, cell_count = np.random.default_rng(0), round(block_size / CELL_SIZE)
    room = generate_rooms(1, point_count / block_size**2, seed=0).areas[1][0]
    origins, counts = list_block_origins(room, cell_count, cell_count)
    blocks = []
    for block in np.resize(rng.permutation(np.flatnonzero(counts >= point_count)), batch_size):
        point_indices = get_block_point_indices(
            room, origins[block], cell_count, rng.permutation(counts[block])[:point_count]
        )
        blocks.append(
            (
                *build_block_inputs(room, origins[block], cell_count, point_indices),
                room.labels[point_indices],
            )
        )
    xyz, features, labels = map(np.stack, zip(*blocks, strict=True))
    return {"xyz": xyz, "features": features, "label": labels.astype(np.int64)}


def _generate_frustums(batch_size: int, point_count: int) -> Arrays:
    rng, frustums = np.random.default_rng(0), load_demo_streets().train
    batch = build_frustum_batch(
        frustums, rng.choice(len(frustums.objects), batch_size), point_count, rng
    )
    xyz, features = np.split(batch.pop("points"), [3], axis=2)
    return {"xyz": xyz, "features": features, "category": batch.pop("class_index")} | batch
