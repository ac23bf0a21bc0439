"""Farthest point sampling.

`min_distances` holds each point's squared distance to the nearest sample, as the bits of a float32.
"""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, get_thread_count, jit_helper
from octant_cnn.ops.cpu.search.layout import RUN_LENGTH, arrange_by_index, compute_run_distances
from octant_cnn.ops.cpu.search.tree import (
    BEST_TAG,
    HIGH,
    ROOT,
    START,
    STOP,
    backtrack,
    build_tree,
    descend,
)
from octant_cnn.ops.cpu.simd import (
    bitcast_to_int32,
    load_unmasked,
    mask_to_bits,
    maximum,
    minimum,
    reduce_max,
    select,
    splat,
    store_unmasked,
)

_MAX_BRUTE_FORCE_POINTS = 1536  # points in a cloud; a tree is faster for more
_MAX_BRUTE_FORCE_SAMPLES = 192  # for so few, building a tree costs more than it saves
_LEAF_SIZE = 4 * RUN_LENGTH
_INFINITY_BITS = int(np.float32(np.inf).view(np.int32))
_LOW_HALF = 0xFFFFFFFF


@jit_helper
def _update_distances(
    points: ndarray, min_distances: ndarray, start: int, stop: int, x: float, y: float, z: float
) -> int:
    """Update these points' `min_distances` for a new sample, and return their maximum."""
    max_distance = splat(np.int32(0), RUN_LENGTH)
    for i in range(start, stop, RUN_LENGTH):
        distance = minimum(
            bitcast_to_int32(compute_run_distances(points, i, x, y, z)),
            load_unmasked(max_distance, min_distances, 0, i),
        )
        store_unmasked(min_distances, 0, i, distance)
        max_distance = maximum(max_distance, distance)
    return reduce_max(max_distance)


@Kernel
def _sample_brute_force(
    part: int, part_count: int, clouds: ndarray, all_min_distances: ndarray, sample_indices: ndarray
) -> None:
    for cloud in range(*get_part_range(part, part_count, len(clouds))):
        points, min_distances, latest = clouds[cloud], all_min_distances[cloud], 0
        for step in range(1, sample_indices.shape[1]):
            x, y, z = points[0, latest], points[1, latest], points[2, latest]
            max_distance = splat(
                _update_distances(points, min_distances, np.int64(0), points.shape[1], x, y, z),
                RUN_LENGTH,
            )
            # Finding the argmax afterwards is cheaper than tracking it in the update.
            for i in range(0, points.shape[1], RUN_LENGTH):
                matching_lanes = mask_to_bits(
                    load_unmasked(max_distance, min_distances, 0, i) == max_distance
                )
                if matching_lanes:
                    sample_indices[cloud, step] = latest = i + trailing_zeros(matching_lanes)
                    break


@jit_helper
def _compute_box_distance(boxes: ndarray, node: int, x: float, y: float, z: float) -> np.int32:
    zero = np.float32(0)
    dx = max(boxes[node, 0] - x, x - boxes[node, HIGH], zero)
    dy = max(boxes[node, 1] - y, y - boxes[node, HIGH + 1], zero)
    dz = max(boxes[node, 2] - z, z - boxes[node, HIGH + 2], zero)
    return np.float32(dx * dx + dy * dy + dz * dz).view(np.int32)


@jit_helper
def _pack_key(distance: int, tag: int) -> np.int64:
    """The largest key has the largest distance, and the lowest index among equals."""
    return np.int64(distance) << 32 | np.int64(tag) & _LOW_HALF


@jit_helper
def _find_best_tag(
    min_distances: ndarray, tags: ndarray, start: int, stop: int, distance: int
) -> int:
    best = splat(np.int32(-(1 << 31)), RUN_LENGTH)
    for i in range(start, stop, RUN_LENGTH):
        tag = maximum(best, load_unmasked(best, tags, 0, i))
        best = select(load_unmasked(best, min_distances, 0, i) == distance, tag, best)
    return reduce_max(best)


@Kernel
def _traverse_tree(
    part: int,
    part_count: int,
    xyz: ndarray,
    clouds: ndarray,
    all_tags: ndarray,
    all_nodes: ndarray,
    all_boxes: ndarray,
    all_min_distances: ndarray,
    sample_indices: ndarray,
) -> None:
    """Each node keeps its largest key, and a sample skips nodes beyond that key's distance."""
    keys = np.empty(all_nodes.shape[1], np.int64)
    for cloud in range(*get_part_range(part, part_count, len(clouds))):
        points, tags, min_distances = clouds[cloud], all_tags[cloud], all_min_distances[cloud]
        nodes, boxes, latest = all_nodes[cloud], all_boxes[cloud], 0
        for i in range(len(keys)):
            keys[i] = _pack_key(np.int32(_INFINITY_BITS), nodes[i, BEST_TAG])
        for step in range(1, sample_indices.shape[1]):
            x, y, z = xyz[cloud, latest, 0], xyz[cloud, latest, 1], xyz[cloud, latest, 2]
            node, pending_levels = np.uint64(ROOT), 0
            while node:
                if _compute_box_distance(boxes, node, x, y, z) < keys[node] >> 32:
                    start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
                    if stop - start > _LEAF_SIZE:
                        node, pending_levels = descend(node, pending_levels, np.bool_(False))
                        continue
                    max_distance = _update_distances(points, min_distances, start, stop, x, y, z)
                    key = _pack_key(
                        max_distance, _find_best_tag(min_distances, tags, start, stop, max_distance)
                    )
                    ancestor = np.int64(node)
                    while ancestor and key != keys[ancestor]:
                        keys[ancestor] = key
                        key, ancestor = max(key, keys[ancestor ^ 1]), ancestor >> 1
                node, pending_levels = backtrack(node, pending_levels)
            sample_indices[cloud, step] = latest = ~keys[ROOT] & _LOW_HALF


def farthest_point_sample(xyz: torch.Tensor, sample_count: int) -> torch.Tensor:
    sample_indices = torch.zeros(len(xyz), sample_count, dtype=torch.int64)
    part_count = min(len(xyz), get_thread_count())
    if xyz.shape[1] > _MAX_BRUTE_FORCE_POINTS and sample_count > _MAX_BRUTE_FORCE_SAMPLES:
        tree = build_tree(xyz, _LEAF_SIZE)
        _traverse_tree(
            xyz,
            *tree,
            np.full_like(tree.tags, _INFINITY_BITS),
            sample_indices,
            part_count=part_count,
        )
    else:
        points, tags = arrange_by_index(xyz)
        _sample_brute_force(
            points, np.full_like(tags, _INFINITY_BITS), sample_indices, part_count=part_count
        )
    return sample_indices
