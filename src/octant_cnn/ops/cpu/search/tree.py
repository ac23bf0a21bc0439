"""A balanced k-d tree for each cloud, and the steps of its traversal.

The root is node 1, and node n has the children 2n and 2n + 1. The points are sorted along each
axis once. Splits keep those three lists in order, so medians and boxes are simply read off.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, get_thread_count, jit_helper
from octant_cnn.ops.cpu.search.keys import GROUP_SIZE, compute_closeness
from octant_cnn.ops.cpu.search.layout import arrange_points
from octant_cnn.ops.cpu.simd import maximum, splat

ROOT = 1
# A node's fields: its range of points, the tag of the lowest index in it, and the axis it splits.
START, STOP, BEST_TAG, AXIS = range(4)
HIGH = 3  # a box is the lowest x, y and z, and then the highest
_MIN_PARALLEL_POINTS = 1 << 15  # points
_MAX_PLANE_THICKNESS = 1 / 16  # of a node's interquartile range


class Tree(NamedTuple):
    points: ndarray  # as `arrange_points` gives them
    tags: ndarray
    nodes: ndarray  # (B, nodes, 4)
    boxes: ndarray  # (B, nodes, 6)


def _sort_axes(xyz: Tensor, thread_count: int) -> ndarray:
    """(B, 3, N) indices. Equal values stay in order, so the first of many duplicates lies left."""
    batch_size, point_count, _ = xyz.shape
    sorted_indices = np.empty((batch_size, 3, point_count), np.int32)

    def sort_axis(axis: int) -> None:
        # Several times as fast as a stable argsort. Adding 0 turns -0 into 0.
        bits = (xyz.numpy()[..., axis] + np.float32(0)).view(np.int32)
        bits ^= bits >> 31 & 0x7FFFFFFF
        keys = np.left_shift(bits, 32, dtype=np.int64)
        keys |= np.arange(point_count)
        keys.sort()
        sorted_indices[:, axis] = keys  # their low halves

    if thread_count == 1:
        list(map(sort_axis, range(3)))
    else:
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(sort_axis, range(3)))
    return sorted_indices


@jit_helper
def _partition(row: ndarray, start: int, stop: int, goes_right: ndarray, buffer: ndarray) -> None:
    """Move the points that go right to the end, in order and without a branch."""
    left, right = np.uint64(start), np.uint64(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        j = row[i]
        side = np.uint64(goes_right[np.uint32(j)])
        row[left] = buffer[right] = j
        left += np.uint64(1) - side
        right += side
    for i in range(right):
        row[left + i] = buffer[i]


@jit_helper
def _select_split_axis(
    xyz: ndarray, sorted_indices: ndarray, box: ndarray, start: int, stop: int, stretch: float
) -> int:
    """The widest, but a slanted plane that runs along it is cut into strips up to `stretch` : 1."""
    extents = box[HIGH] - box[0], box[HIGH + 1] - box[1], box[HIGH + 2] - box[2]
    widest = 0 if extents[0] >= max(extents[1], extents[2]) else 1 + (extents[2] > extents[1])
    second, third = (widest + 1) % 3, (widest + 2) % 3
    if extents[third] > extents[second]:
        second, third = third, second
    if extents[widest] >= stretch * extents[second]:
        return widest
    # Seen along such a plane the points form a line, so two axes order them alike or in reverse.
    same_order_error, reverse_order_error, step = 0.0, 0.0, (stop - start) // 4
    for quarter in range(1, 4):
        offset = quarter * step
        value = xyz[sorted_indices[second, start + offset], third]
        same_order_error += abs(value - xyz[sorted_indices[third, start + offset], third])
        reverse_order_error += abs(value - xyz[sorted_indices[third, stop - 1 - offset], third])
    # The extent would not do as a measure: most of the points may lie on one flat side.
    interquartile_range = (
        xyz[sorted_indices[third, start + 3 * step], third]
        - xyz[sorted_indices[third, start + step], third]
    )
    return (
        second
        if min(same_order_error, reverse_order_error) < _MAX_PLANE_THICKNESS * interquartile_range
        else widest
    )


@Kernel
def _split_level(
    part: int,
    part_count: int,
    xyz: ndarray,
    sorted_indices: ndarray,
    nodes: ndarray,
    boxes: ndarray,
    node_count: int,
    leaf_size: int,
    stretch: float,
) -> None:
    """Fill in a level's `node_count` nodes, and split those above `leaf_size` points."""
    goes_right, buffer = np.empty(xyz.shape[1], np.uint8), np.empty(xyz.shape[1], np.int32)
    for job in range(*get_part_range(part, part_count, len(xyz) * node_count)):
        cloud, node = job // node_count, node_count + job % node_count
        start, stop = nodes[cloud, node, START], nodes[cloud, node, STOP]
        if start == stop:  # its parent is a leaf
            continue
        for axis in range(3):
            boxes[cloud, node, axis] = xyz[cloud, sorted_indices[cloud, axis, start], axis]
            boxes[cloud, node, HIGH + axis] = xyz[
                cloud, sorted_indices[cloud, axis, stop - 1], axis
            ]
        split = _select_split_axis(
            xyz[cloud], sorted_indices[cloud], boxes[cloud, node], start, stop, stretch
        )
        middle = start + (stop - start + leaf_size - 1) // leaf_size // 2 * leaf_size
        min_index = sorted_indices[cloud, split, start]
        for i in range(np.uint64(start), np.uint64(stop)):
            j = sorted_indices[cloud, split, i]
            goes_right[np.uint32(j)] = i >= np.uint64(middle)
            min_index = min(min_index, j)
        nodes[cloud, node, BEST_TAG], nodes[cloud, node, AXIS] = ~min_index, split
        if stop - start > leaf_size:
            nodes[cloud, 2 * node, START], nodes[cloud, 2 * node, STOP] = start, middle
            nodes[cloud, 2 * node + 1, START], nodes[cloud, 2 * node + 1, STOP] = middle, stop
            for axis in range(3):
                if axis != split:
                    _partition(sorted_indices[cloud, axis], start, stop, goes_right, buffer)


def build_tree(xyz: Tensor, leaf_size: int = GROUP_SIZE, stretch: float = 1.0) -> Tree:
    """Every leaf but the last has `leaf_size` points."""
    batch_size, point_count, _ = xyz.shape
    thread_count = get_thread_count() if batch_size * point_count >= _MIN_PARALLEL_POINTS else 1
    level_count = ((point_count - 1) // leaf_size).bit_length() + 1
    sorted_indices = _sort_axes(xyz, thread_count)
    nodes = np.zeros((batch_size, 1 << level_count, 4), np.int32)
    boxes = np.empty((batch_size, 1 << level_count, 6), np.float32)
    nodes[:, ROOT, STOP] = point_count
    for level in range(level_count):
        part_count = min(thread_count, batch_size << level)
        _split_level(
            xyz, sorted_indices, nodes, boxes, 1 << level, leaf_size, stretch, part_count=part_count
        )
    return Tree(*arrange_points(xyz, np.ascontiguousarray(sorted_indices[:, 0])), nodes, boxes)


@jit_helper
def compute_box_closeness(boxes: ndarray, node: int, x: ndarray, y: ndarray, z: ndarray) -> ndarray:
    """No point in the box is closer than this, since rounding keeps the order of distances."""
    return compute_closeness(
        _compute_axis_distance(boxes, node, 0, x),
        _compute_axis_distance(boxes, node, 1, y),
        _compute_axis_distance(boxes, node, 2, z),
    )


@jit_helper
def _compute_axis_distance(boxes: ndarray, node: int, axis: int, value: ndarray) -> ndarray:
    below, above = splat(boxes[node, axis], GROUP_SIZE) - value, value - boxes[node, HIGH + axis]
    return maximum(maximum(below, above), 0)


@jit_helper
def descend(node: np.uint64, pending_levels: int, right: bool) -> tuple[np.uint64, int]:
    """Go to one child. `pending_levels` has a bit for each level with an unvisited sibling."""
    return np.uint64(2 * np.int64(node) + right), 2 * pending_levels + 1


@jit_helper
def backtrack(node: np.uint64, pending_levels: int) -> tuple[np.uint64, int]:
    """Go to the deepest pending sibling, or to node 0 once there is none."""
    if not pending_levels:
        return np.uint64(0), 0
    level_count = trailing_zeros(pending_levels)
    return np.uint64(np.int64(node) >> level_count ^ 1), pending_levels >> level_count ^ 1
