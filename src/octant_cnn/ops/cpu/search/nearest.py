"""The k nearest points. A ranking is (k, GROUP_SIZE) keys, the best in row 0."""

import numpy as np
import torch
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.search.keys import (
    GROUP_SIZE,
    broadcast_closeness,
    compute_closeness,
    compute_radius_key,
)
from octant_cnn.ops.cpu.search.layout import arrange_by_index, load_group, write_indices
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
    find_first_paired_lane,
    join_halves,
    load_unmasked,
    mask_to_bits,
    maximum,
    minimum,
    select,
    split_halves,
    store_unmasked,
)

_MAX_BRUTE_FORCE_POINTS = 64  # points in a cloud; a tree is faster for more
_MAX_BRUTE_FORCE_RESULTS = (
    512  # queries times k; for so few, building a tree costs more than it saves
)
_MAX_LEAF_SCAN_POINTS = 16  # comparing this many points costs less than descending further


@jit_helper
def _clear_ranking(ranking: ndarray) -> ndarray:
    """Empty the ranking, and return its last row."""
    empty_key = compute_radius_key(np.inf)
    for rank in range(len(ranking)):
        store_unmasked(ranking, rank, 0, empty_key)
    return empty_key


@jit_helper
def _rank_points(
    points: ndarray,
    tags: ndarray,
    start: int,
    stop: int,
    group: tuple[ndarray, ...],
    max_closeness: ndarray,
    ranking: ndarray,
    worst: ndarray,
) -> ndarray:
    """Rank these points, clamped to `max_closeness`, and return the ranking's new last row."""
    x, y, z, _ = group
    for i in range(np.uint64(start), np.uint64(stop)):
        closeness = compute_closeness(x - points[0, i], y - points[1, i], z - points[2, i])
        key = join_halves(minimum(closeness, max_closeness), tags[0, i])
        if mask_to_bits(key > worst):
            for rank in range(len(ranking)):
                stored_key = load_unmasked(key, ranking, rank, 0)
                worst, key = maximum(key, stored_key), minimum(stored_key, key)
                store_unmasked(ranking, rank, 0, worst)
    return worst


@Kernel
def _compare_all(
    part: int,
    part_count: int,
    clouds: ndarray,
    all_tags: ndarray,
    point_count: int,
    queries: ndarray,
    query_tags: ndarray,
    out: ndarray,
) -> None:
    group_count, ranking = -(-out.shape[1] // GROUP_SIZE), np.empty((out.shape[2], GROUP_SIZE))
    start, max_closeness = np.int32(0), broadcast_closeness(0.0)
    for job in range(*get_part_range(part, part_count, len(clouds) * group_count)):
        cloud = job // group_count
        points, tags = clouds[cloud], all_tags[cloud]
        group = load_group(queries[cloud], query_tags[cloud], job % group_count * GROUP_SIZE)
        worst = _rank_points(
            points,
            tags,
            start,
            np.int32(point_count),
            group,
            max_closeness,
            ranking,
            _clear_ranking(ranking),
        )
        for rank in range(len(ranking)):
            nearest = split_halves(load_unmasked(worst, ranking, rank, 0))[1]
            write_indices(out[cloud], group[3], rank, nearest)


@Kernel
def _traverse_tree(
    part: int,
    part_count: int,
    clouds: ndarray,
    all_tags: ndarray,
    all_nodes: ndarray,
    all_boxes: ndarray,
    queries: ndarray,
    query_tags: ndarray,
    squared_radius: float,
    is_ball_query: bool,
    out: ndarray,
) -> None:
    """Points within `squared_radius` count as equally close, and so rank by index."""
    group_count, ranking = -(-out.shape[1] // GROUP_SIZE), np.empty((out.shape[2], GROUP_SIZE))
    max_closeness = broadcast_closeness(squared_radius) + 1
    for job in range(*get_part_range(part, part_count, len(clouds) * group_count)):
        cloud, first = job // group_count, job % group_count * GROUP_SIZE
        points, tags = clouds[cloud], all_tags[cloud]
        nodes, boxes = all_nodes[cloud], all_boxes[cloud]
        group = load_group(queries[cloud], query_tags[cloud], first)
        worst, node, pending_levels = _clear_ranking(ranking), np.uint64(ROOT), 0
        while node:
            start, stop, axis = nodes[node, START], nodes[node, STOP], nodes[node, AXIS]
            closeness = minimum(
                compute_box_closeness(boxes, node, group[0], group[1], group[2]), max_closeness
            )
            may_improve = join_halves(closeness, nodes[node, BEST_TAG]) > worst
            if mask_to_bits(may_improve):
                if stop - start > _MAX_LEAF_SCAN_POINTS:
                    # Sparse queries lie far apart, so one that may improve selects the child.
                    guide_query, left = first + find_first_paired_lane(may_improve), node + node
                    offset = queries[cloud, axis, guide_query] - boxes[left, HIGH + axis]
                    right = offset > 0
                    if offset * offset < squared_radius:
                        right = nodes[left, BEST_TAG] != nodes[node, BEST_TAG]
                    node, pending_levels = descend(node, pending_levels, right)
                    continue
                worst = _rank_points(
                    points, tags, start, stop, group, max_closeness, ranking, worst
                )
            node, pending_levels = backtrack(node, pending_levels)
        best = split_halves(load_unmasked(worst, ranking, 0, 0))[1]
        for rank in range(len(ranking)):
            closeness, tag = split_halves(load_unmasked(worst, ranking, rank, 0))
            write_indices(
                out[cloud],
                group[3],
                rank,
                select((closeness < max_closeness) & is_ball_query, best, tag),
            )


def rank_in_tree(
    xyz: torch.Tensor, queries: torch.Tensor, k: int, squared_radius: float | None = None
) -> torch.Tensor:
    """`knn`, or `ball_query` if there is a radius. k is at most the number of points."""
    out = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    tree = build_tree(xyz)
    # A tree of the queries puts neighbours in one group.
    query_tree = tree if queries.is_set_to(xyz) else build_tree(queries)
    _traverse_tree(
        *tree,
        query_tree.points,
        query_tree.tags,
        squared_radius or 0.0,
        squared_radius is not None,
        out,
    )
    return out


def knn(xyz: torch.Tensor, queries: torch.Tensor, k: int) -> torch.Tensor:
    if xyz.shape[1] > _MAX_BRUTE_FORCE_POINTS and queries.shape[1] * k > _MAX_BRUTE_FORCE_RESULTS:
        return rank_in_tree(xyz, queries, k)
    out = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    _compare_all(*arrange_by_index(xyz), xyz.shape[1], *arrange_by_index(queries), out)
    return out
