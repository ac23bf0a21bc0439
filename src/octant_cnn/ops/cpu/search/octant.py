"""The nearest point in each octant.

A group of queries looks left and then right along x. The four best keys of one side fit in
registers, and are indexed by `2*(yj > yi) + (zj > zi)`.
"""

import numpy as np
import torch
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.search.keys import GROUP_SIZE, NO_TAG, compute_closeness, compute_radius_key
from octant_cnn.ops.cpu.search.layout import arrange_by_x, load_group, write_indices
from octant_cnn.ops.cpu.search.tree import (
    AXIS,
    BEST_TAG,
    HIGH,
    ROOT,
    START,
    STOP,
    backtrack,
    build_tree,
    compute_box_closeness,
    descend,
)
from octant_cnn.ops.cpu.simd import (
    join_halves,
    mask_to_bits,
    maximum,
    minimum,
    select,
    splat,
    split_halves,
)

Vectors = tuple[ndarray, ...]

_MAX_BRUTE_FORCE_POINTS = 800  # points in a cloud; a tree is faster for more
_MAX_LEAF_SCAN_POINTS = 16  # comparing this many points costs less than descending further
_SIGN_BIT = -(1 << 31)


@jit_helper
def _compute_side_mask(to_the_right: ndarray, right: bool) -> ndarray:
    """All bits where a mask agrees with `right`. Comparing masks would take several shuffles."""
    return select(to_the_right, -np.int32(right), splat(np.int32(right - 1), GROUP_SIZE))


@jit_helper
def _update_best_keys(
    points: ndarray,
    tags: ndarray,
    start: int,
    stop: int,
    group: Vectors,
    right: bool,
    mixed: bool,
    best: Vectors,
) -> Vectors:
    """Unless `mixed`, these points lie on the searched side of every query."""
    x, y, z, query_tags = group
    zero, origin = splat(np.int32(0), GROUP_SIZE), splat(0.0, GROUP_SIZE)
    # Keys of points above are negated, so that one key serves two octants: the maximum ignores
    # those above, and the minimum those below.
    best0, best1, best2, best3 = best[0], origin - best[1], best[2], origin - best[3]
    for i in range(np.uint64(start), np.uint64(stop)):
        px, py, pz, tag = points[0, i], points[1, i], points[2, i], tags[0, i]
        closeness = compute_closeness(x - px, y - py, z - pz) | select(z < pz, _SIGN_BIT, zero)
        if mixed:
            closeness = select(
                query_tags != tag, closeness & _compute_side_mask(x < px, right), zero
            )
        front = join_halves(select(y < py, zero, closeness), tag)
        best0, best1 = maximum(best0, front), minimum(best1, front)
        back = join_halves(select(y < py, closeness, zero), tag)
        best2, best3 = maximum(best2, back), minimum(best3, back)
    return best0, origin - best1, best2, origin - best3


@jit_helper
def _write_side(out: ndarray, query_tags: ndarray, right: bool, best: Vectors) -> None:
    for quadrant in range(4):
        tag = split_halves(best[quadrant])[1]
        write_indices(out, query_tags, 4 * right + quadrant, select(tag == NO_TAG, query_tags, tag))


@Kernel
def _compare_all(
    part: int,
    part_count: int,
    clouds: ndarray,
    all_tags: ndarray,
    squared_radius: float,
    out: ndarray,
) -> None:
    """Compare all pairs. In the order of x, most points lie to one side of a whole group."""
    point_count, empty_key = out.shape[1], compute_radius_key(squared_radius)
    group_count = -(-point_count // GROUP_SIZE)
    for job in range(*get_part_range(part, part_count, len(clouds) * group_count)):
        cloud, first = job // group_count, job % group_count * GROUP_SIZE
        points, tags = clouds[cloud], all_tags[cloud]
        group = load_group(points, tags, first)
        last = min(first + GROUP_SIZE, point_count)
        while last < point_count and points[0, last] == points[0, last - 1]:
            last += 1
        for side in range(2):
            right, best = side == 1, (empty_key, empty_key, empty_key, empty_key)
            start, stop = (last, point_count) if right else (0, first)
            best = _update_best_keys(points, tags, first, last, group, right, np.bool_(True), best)
            best = _update_best_keys(points, tags, start, stop, group, right, np.bool_(False), best)
            _write_side(out[cloud], group[3], right, best)


@jit_helper
def _may_improve(
    nodes: ndarray, boxes: ndarray, node: int, group: Vectors, right: bool, best: Vectors
) -> int:
    """A box counts only for the octants it reaches into, so that empty ones end the search."""
    x, y, z, _ = group
    zero, tag = splat(np.int32(0), GROUP_SIZE), nodes[node, BEST_TAG]
    closeness = compute_box_closeness(boxes, node, x, y, z) & _compute_side_mask(
        x < boxes[node, HIGH * right], right
    )
    front = select(y < boxes[node, 1], zero, closeness)
    back = select(y < boxes[node, HIGH + 1], closeness, zero)
    all_above, some_above = z < boxes[node, 2], z < boxes[node, HIGH + 2]
    return mask_to_bits(
        (join_halves(select(all_above, zero, front), tag) > best[0])
        | (join_halves(select(some_above, front, zero), tag) > best[1])
        | (join_halves(select(all_above, zero, back), tag) > best[2])
        | (join_halves(select(some_above, back, zero), tag) > best[3])
    )


@Kernel
def _traverse_tree(
    part: int,
    part_count: int,
    clouds: ndarray,
    all_tags: ndarray,
    all_nodes: ndarray,
    all_boxes: ndarray,
    squared_radius: float,
    out: ndarray,
) -> None:
    group_count, empty_key = -(-out.shape[1] // GROUP_SIZE), compute_radius_key(squared_radius)
    for job in range(*get_part_range(part, part_count, len(clouds) * group_count)):
        cloud, first = job // group_count, job % group_count * GROUP_SIZE
        points, tags = clouds[cloud], all_tags[cloud]
        nodes, boxes = all_nodes[cloud], all_boxes[cloud]
        group = load_group(points, tags, first)
        for side in range(2):
            right, best = side == 1, (empty_key, empty_key, empty_key, empty_key)
            node, pending_levels = np.uint64(ROOT), 0
            while node:
                start, stop, axis = nodes[node, START], nodes[node, STOP], nodes[node, AXIS]
                if _may_improve(nodes, boxes, node, group, right, best):
                    if stop - start > _MAX_LEAF_SCAN_POINTS:
                        beyond = (
                            points[axis, first + GROUP_SIZE // 2] > boxes[node + node, HIGH + axis]
                        )
                        node, pending_levels = descend(node, pending_levels, beyond)
                        continue
                    best = _update_best_keys(
                        points, tags, start, stop, group, right, np.bool_(True), best
                    )
                node, pending_levels = backtrack(node, pending_levels)
            _write_side(out[cloud], group[3], right, best)


def octant_neighbors(xyz: torch.Tensor, squared_radius: float) -> torch.Tensor:
    out = torch.empty(*xyz.shape[:2], 8, dtype=torch.int64)
    if xyz.shape[1] <= _MAX_BRUTE_FORCE_POINTS:
        _compare_all(*arrange_by_x(xyz), squared_radius, out)
    else:
        # On a wall at an angle to x and y, boxes reach into empty octants all the way up and down.
        # Tall nodes make those few, and this stretch balances that against their other costs.
        _traverse_tree(*build_tree(xyz, stretch=xyz.shape[1] ** 0.5 / 2), squared_radius, out)
    return out
