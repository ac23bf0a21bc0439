"""Clouds as the kernels read them: reordered, with each axis in a row of its own."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.search.keys import GROUP_SIZE
from octant_cnn.ops.cpu.simd import extract_lane, load_unmasked, splat

RUN_LENGTH = 32  # the maximum number of points that a kernel loads at once
_MIN_PARALLEL_POINTS = 1 << 18


@Kernel
def _copy_in_order(
    part: int, part_count: int, xyz: ndarray, order: ndarray, points: ndarray, tags: ndarray
) -> None:
    start, stop = get_part_range(part, part_count, points.shape[2])
    for cloud in range(len(xyz)):
        indices = order[cloud % len(order)]
        for i in range(np.uint64(start), np.uint64(stop)):
            j = np.uint32(indices[min(i, np.uint64(xyz.shape[1] - 1))])
            tags[cloud, 0, i] = ~j
            for axis in range(3):
                points[cloud, axis, i] = xyz[cloud, j, axis]


def arrange_points(xyz: Tensor, order: ndarray) -> tuple[ndarray, ndarray]:
    """Points (B, 3, P) and their tags (B, 1, P), in an int32 `order` (B or 1, N).

    The last point repeats up to P, the next multiple of RUN_LENGTH.
    """
    batch_size, point_count, _ = xyz.shape
    padded_count = -(-point_count // RUN_LENGTH) * RUN_LENGTH
    points = np.empty((batch_size, 3, padded_count), np.float32)
    tags = np.empty((batch_size, 1, padded_count), np.int32)
    _copy_in_order(
        xyz, order, points, tags, part_count=1 if point_count < _MIN_PARALLEL_POINTS else None
    )
    return points, tags


def arrange_by_index(xyz: Tensor) -> tuple[ndarray, ndarray]:
    return arrange_points(xyz, np.arange(xyz.shape[1], dtype=np.int32)[None])


def arrange_by_x(xyz: Tensor) -> tuple[ndarray, ndarray]:
    return arrange_points(xyz, np.argsort(xyz.numpy()[..., 0]).astype(np.int32))


@jit_helper
def load_group(points: ndarray, tags: ndarray, first: int) -> tuple[ndarray, ...]:
    """The x, y, z and tags of GROUP_SIZE points."""
    template = splat(np.float32(0), GROUP_SIZE)
    return (
        load_unmasked(template, points, 0, first),
        load_unmasked(template, points, 1, first),
        load_unmasked(template, points, 2, first),
        load_unmasked(splat(np.int32(0), GROUP_SIZE), tags, 0, first),
    )


@jit_helper
def write_indices(out: ndarray, queries: ndarray, slot: int, results: ndarray) -> None:
    """Write a group's results to the queries' own rows. Both are given as tags."""
    for lane in range(GROUP_SIZE):
        out[np.uint32(~extract_lane(queries, lane)), slot] = ~extract_lane(results, lane)


@jit_helper
def compute_run_distances(points: ndarray, first: int, x: float, y: float, z: float) -> ndarray:
    """Squared distances from RUN_LENGTH points to one position."""
    template = splat(np.float32(0), RUN_LENGTH)
    dx = load_unmasked(template, points, 0, first) - x
    dy = load_unmasked(template, points, 1, first) - y
    dz = load_unmasked(template, points, 2, first) - z
    return dx * dx + dy * dy + dz * dz
