"""Searches by brute force, on tiles of points by queries.

As in the reference implementations, an int64 key holds a distance's bits above a point's index. The
minimum key then settles ties whatever the order of a reduction, and names a real point even if
distances are NaN.
"""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from octant_cnn.ops.gpu.launch import choose_block_size, launch

_NO_KEY = tl.constexpr(2**63 - 1)
_INDEX_BITS = tl.constexpr(2**32 - 1)
_POINTS, _QUERIES = tl.constexpr(64), tl.constexpr(32)
_MAX_POINTS_IN_REGISTERS = 4096

# A fused multiply-add rounds once where the reference rounds twice, which would change ties.
_launch_unfused = partial(launch, enable_fp_fusion=False)


@triton.jit
def _load_coordinates(xyz, index, count):
    at, present = xyz + 3 * index.to(tl.int64), index < count
    return tl.load(at, present, 0.0), tl.load(at + 1, present, 0.0), tl.load(at + 2, present, 0.0)


@triton.jit
def _compute_squared_length(dx, dy, dz):
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _compute_rank_keys(distance, index):
    bits = distance.to(tl.int32, bitcast=True) & 0x7FFFFFFF
    return (bits.to(tl.int64) << 32) | index.to(tl.int64)


@triton.jit
def _compute_query_indices(query_count):
    """This program's cloud, and the (1, _QUERIES) indices of its queries in that cloud."""
    blocks = tl.cdiv(query_count, _QUERIES)
    first = tl.program_id(0) % blocks * _QUERIES
    return (tl.program_id(0) // blocks).to(tl.int64), first + tl.arange(0, _QUERIES)[None, :]


@triton.jit(do_not_specialize=["count"])
def _octant_neighbors(xyz, indices, count, squared_radius):
    cloud, query = _compute_query_indices(count)
    xyz += cloud * count * 3
    qx, qy, qz = _load_coordinates(xyz, query, count)
    slot = tl.arange(0, 8)[:, None]
    best = tl.full((8, _QUERIES), _NO_KEY, tl.int64)
    for start in range(0, count, _POINTS):
        point = start + tl.arange(0, _POINTS)[:, None]
        x, y, z = _load_coordinates(xyz, point, count)
        distance = _compute_squared_length(x - qx, y - qy, z - qz)
        allowed = (point < count) & (point != query) & (distance <= squared_radius)
        keys = tl.where(allowed, _compute_rank_keys(distance, point), _NO_KEY)
        octant = tl.where(x > qx, 4, 0) + tl.where(y > qy, 2, 0) + tl.where(z > qz, 1, 0)
        for octant_index in range(8):
            nearest = tl.min(tl.where(octant == octant_index, keys, _NO_KEY), axis=0)[None, :]
            best = tl.where(slot == octant_index, tl.minimum(best, nearest), best)
    neighbor = tl.where(best == _NO_KEY, query.to(tl.int64), best & _INDEX_BITS)
    tl.store(indices + (cloud * count + query) * 8 + slot, neighbor, query < count)


@triton.jit(do_not_specialize=["count", "query_count", "k"])
def _ball_query(xyz, centers, indices, count, query_count, k, squared_radius):
    cloud, query = _compute_query_indices(query_count)
    xyz += cloud * count * 3
    qx, qy, qz = _load_coordinates(centers + cloud * query_count * 3, query, query_count)
    slots, present = indices + (cloud * query_count + query) * k, query < query_count
    members = tl.zeros((1, _QUERIES), tl.int32)
    filler = tl.full((1, _QUERIES), _NO_KEY, tl.int64)
    for start in range(0, count, _POINTS):
        point = start + tl.arange(0, _POINTS)[:, None]
        x, y, z = _load_coordinates(xyz, point, count)
        distance = _compute_squared_length(x - qx, y - qy, z - qz)
        inside = (point < count) & (distance < squared_radius)
        slot = members + tl.cumsum(inside.to(tl.int32), axis=0) - 1
        tl.store(slots + slot, point.to(tl.int64), present & inside & (slot < k))
        members += tl.sum(inside.to(tl.int32), axis=0)[None, :]
        # Members count as equally near, so the least key is the first of them, or else the nearest.
        keys = _compute_rank_keys(tl.where(inside, 0.0, distance), point)
        keys = tl.where(point < count, keys, _NO_KEY)
        filler = tl.minimum(filler, tl.min(keys, axis=0)[None, :])
    for start in range(0, k, _POINTS):
        spare = start + tl.arange(0, _POINTS)[:, None]
        tl.store(slots + spare, filler & _INDEX_BITS, present & (spare >= members) & (spare < k))


@triton.jit(do_not_specialize=["count", "query_count", "k"])
def _knn(xyz, queries, indices, count, query_count, k):
    """A pass over the cloud for each neighbour: the networks ask for 3 or 9."""
    cloud, query = _compute_query_indices(query_count)
    xyz += cloud * count * 3
    qx, qy, qz = _load_coordinates(queries + cloud * query_count * 3, query, query_count)
    slots = indices + (cloud * query_count + query) * k
    previous_key = tl.full((1, _QUERIES), -1, tl.int64)
    for slot in range(k):
        best = tl.full((1, _QUERIES), _NO_KEY, tl.int64)
        for start in range(0, count, _POINTS):
            point = start + tl.arange(0, _POINTS)[:, None]
            x, y, z = _load_coordinates(xyz, point, count)
            keys = _compute_rank_keys(_compute_squared_length(x - qx, y - qy, z - qz), point)
            keys = tl.where((point < count) & (keys > previous_key), keys, _NO_KEY)
            best = tl.minimum(best, tl.min(keys, axis=0)[None, :])
        tl.store(slots + slot, best & _INDEX_BITS, query < query_count)
        previous_key = best


@triton.jit
def _find_farthest_key(gap, point, count):
    """The index is inverted, so that the greatest key has the lowest one."""
    return tl.max(tl.where(point < count, _compute_rank_keys(gap, point) ^ _INDEX_BITS, -1), axis=0)


@triton.jit(do_not_specialize=["count", "samples"])
def _farthest_point_sample(xyz, later_gaps, chosen, count, samples, BLOCK: tl.constexpr):
    """A program for each cloud. The first block stays in registers, and the rest in memory."""
    cloud = tl.program_id(0).to(tl.int64)
    xyz += cloud * count * 3
    later_gaps += cloud * count
    chosen += cloud * samples
    point = tl.arange(0, BLOCK)
    x, y, z = _load_coordinates(xyz, point, count)
    gap = tl.full((BLOCK,), float("inf"), tl.float32)
    latest = tl.full((), 0, tl.int64)
    tl.store(chosen, latest)
    for step in range(1, samples):
        qx, qy, qz = _load_coordinates(xyz, latest, count)
        gap = tl.minimum(gap, _compute_squared_length(x - qx, y - qy, z - qz))
        best = _find_farthest_key(gap, point, count)
        for start in range(BLOCK, count, BLOCK):
            later = start + point
            lx, ly, lz = _load_coordinates(xyz, later, count)
            later_gap = tl.load(later_gaps + later, (later < count) & (step > 1), float("inf"))
            later_gap = tl.minimum(later_gap, _compute_squared_length(lx - qx, ly - qy, lz - qz))
            tl.store(later_gaps + later, later_gap, later < count)
            best = tl.maximum(best, _find_farthest_key(later_gap, later, count))
        latest = (best & _INDEX_BITS) ^ _INDEX_BITS
        tl.store(chosen + step, latest)
        tl.debug_barrier()  # another thread may load the gaps that this one has stored


def _compute_grid(queries: Tensor) -> tuple[int]:
    return (len(queries) * triton.cdiv(queries.shape[1], _QUERIES.value),)


def _launch_for_queries(
    kernel: Any, xyz: Tensor, queries: Tensor, k: int, *options: float
) -> Tensor:
    indices = xyz.new_empty(*queries.shape[:2], k, dtype=torch.int64)
    sizes = xyz.shape[1], queries.shape[1], k
    _launch_unfused(kernel, _compute_grid(queries), xyz, queries, indices, *sizes, *options)
    return indices


def octant_neighbors(xyz: Tensor, squared_radius: float) -> Tensor:
    indices = xyz.new_empty(*xyz.shape[:2], 8, dtype=torch.int64)
    _launch_unfused(
        _octant_neighbors, _compute_grid(xyz), xyz, indices, xyz.shape[1], squared_radius
    )
    return indices


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    batch_size, points, _ = xyz.shape
    gaps, chosen = (
        xyz.new_empty(batch_size, points),
        xyz.new_empty(batch_size, count, dtype=torch.int64),
    )
    block = choose_block_size(points, 256, _MAX_POINTS_IN_REGISTERS)
    _launch_unfused(
        _farthest_point_sample, (batch_size,), xyz, gaps, chosen, points, count, block, num_warps=8
    )
    return chosen


def ball_query(xyz: Tensor, centers: Tensor, squared_radius: float, k: int) -> Tensor:
    return _launch_for_queries(_ball_query, xyz, centers, k, squared_radius)


def knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    return _launch_for_queries(_knn, xyz, queries, k)
