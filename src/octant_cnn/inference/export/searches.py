# mypy: ignore-errors
"""The searches of `octant_cnn.ops` in standard ONNX operators, with the same results on ties.

ONNX Script translates these functions and never runs them: a `for` becomes a Loop, and the types
are not mypy's. Queries go a block at a time, so that memory grows only linearly with the cloud.
"""

import math

from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op
from onnxscript.values import Opset

OPSET = op.version
_function = script(Opset("octant_cnn", 1), default_opset=op)
Floats, Integers = FLOAT[...], INT64[...]
_BLOCK_SIZE = 64
_INFINITY = math.inf


@_function
def _compute_differences(xyz: Floats, queries: Floats) -> tuple[Floats, Floats, Floats]:
    """(B, N, 3) and (B, M, 3) -> (B, M, N) for each axis."""
    x, y, z = op.Split(op.Transpose(xyz, perm=[0, 2, 1]), axis=1, num_outputs=3)
    query_x, query_y, query_z = op.Split(queries, axis=2, num_outputs=3)
    return x - query_x, y - query_y, z - query_z


@_function
def _compute_squared_distances(xyz: Floats, queries: Floats) -> Floats:
    dx, dy, dz = _compute_differences(xyz, queries)
    return dx * dx + dy * dy + dz * dz


@_function
def _count_points(xyz: Floats) -> Integers:
    return op.Gather(op.Shape(xyz), 1)


@_function
def _count_blocks(queries: Floats) -> Integers:
    return (_count_points(queries) + _BLOCK_SIZE - 1) / _BLOCK_SIZE


@_function
def _slice_block(values, block_index: Integers):
    start = op.Unsqueeze(block_index, [0]) * _BLOCK_SIZE
    return op.Slice(values, start, start + _BLOCK_SIZE, [1])


@_function
def _get_index_shape(queries: Floats, k: Integers) -> Integers:
    return op.Concat(op.Shape(queries, end=2), op.Unsqueeze(k, [0]), axis=0)


@_function
def _create_empty_indices(queries: Floats, k: Integers) -> Integers:
    """An empty (B, 0, k) result, to which the blocks are concatenated."""
    return op.Expand(
        op.Constant(value_int=0), _get_index_shape(op.Slice(queries, [0], [0], [1]), k)
    )


@_function
def octant_neighbors(xyz: Floats, squared_radius: float) -> Integers:
    count, infinity = _count_points(xyz), op.Constant(value_float=_INFINITY)
    index = op.Range(0, count, 1)
    neighbors = _create_empty_indices(xyz, 8)
    for block_index in range(_count_blocks(xyz)):
        queries, query_index = (
            _slice_block(xyz, block_index),
            _slice_block(op.Unsqueeze(index, [0, 2]), block_index),
        )
        dx, dy, dz = _compute_differences(xyz, queries)
        octant = op.Cast(dx > 0, to=FLOAT.dtype) * 4 + op.Cast(dy > 0, to=FLOAT.dtype) * 2
        octant = op.Cast(octant + op.Cast(dz > 0, to=FLOAT.dtype), to=INT64.dtype)
        distances = op.Where(index == query_index, infinity, dx * dx + dy * dy + dz * dz)
        slots = _get_index_shape(queries, 8)
        min_distances = op.ScatterElements(
            op.Expand(infinity, slots), octant, distances, axis=2, reduction="min"
        )
        is_nearest = distances == op.GatherElements(min_distances, octant, axis=2)
        first = op.ScatterElements(
            op.Expand(count, slots),
            octant,
            op.Where(is_nearest, index, count),
            axis=2,
            reduction="min",
        )
        occupied = (min_distances < infinity) & (min_distances <= squared_radius)
        neighbors = op.Concat(neighbors, op.Where(occupied, first, query_index), axis=1)
    return neighbors


@_function
def farthest_point_sample(xyz: Floats, count: int) -> Integers:
    latest = op.Expand(op.Constant(value_int=0), _get_index_shape(op.Slice(xyz, [0], [1], [1]), 1))
    min_distances = _compute_squared_distances(xyz, op.GatherND(xyz, latest, batch_dims=1))
    chosen = latest
    for _ in range(op.Constant(value_int=count) - 1):
        latest = op.ArgMax(min_distances, axis=2)
        chosen = op.Concat(chosen, latest, axis=1)
        min_distances = op.Min(
            min_distances, _compute_squared_distances(xyz, op.GatherND(xyz, latest, batch_dims=1))
        )
    return op.Squeeze(chosen, [2])


@_function
def ball_query(xyz: Floats, centers: Floats, squared_radius: float, k: int) -> Integers:
    count, slots = _count_points(xyz), op.Constant(value_int=k)
    index = op.Range(0, count, 1)
    neighbors = _create_empty_indices(centers, slots)
    for block_index in range(_count_blocks(centers)):
        queries = _slice_block(centers, block_index)
        distances = _compute_squared_distances(xyz, queries)
        # `count` marks an unused slot. A cloud may hold fewer than k points.
        padding = op.Expand(count, _get_index_shape(queries, slots))
        inside = op.Concat(op.Where(distances < squared_radius, index, count), padding, axis=2)
        members, _ = op.TopK(inside, op.Unsqueeze(slots, [0]), axis=2, largest=0)
        first = op.Slice(members, [0], [1], [2])
        first = op.Where(first < count, first, op.ArgMin(distances, axis=2))
        neighbors = op.Concat(neighbors, op.Where(members < count, members, first), axis=1)
    return neighbors


@_function
def knn(xyz: Floats, queries: Floats, k: int) -> Integers:
    slots = op.Constant(value_int=k)
    neighbors = _create_empty_indices(queries, slots)
    for block_index in range(_count_blocks(queries)):
        distances = _compute_squared_distances(xyz, _slice_block(queries, block_index))
        _, nearest = op.TopK(distances, op.Unsqueeze(slots, [0]), axis=2, largest=0)
        neighbors = op.Concat(neighbors, nearest, axis=1)
    return neighbors


SEARCHES = (octant_neighbors, farthest_point_sample, ball_query, knn)
HELPERS = (
    _compute_differences,
    _compute_squared_distances,
    _count_points,
    _count_blocks,
    _slice_block,
    _get_index_shape,
    _create_empty_indices,
)
