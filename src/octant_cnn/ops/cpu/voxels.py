"""Grouping points into nested voxels."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range

VOXEL_STATISTIC_COUNT = 4


@Kernel
def _compute_keys(
    part: int, part_count: int, xyz: ndarray, bounds: ndarray, digits: ndarray, keys: ndarray
) -> None:
    side = digits.shape[1]
    for point in range(*get_part_range(part, part_count, len(xyz))):
        cell_key, inner_key = 0, 0
        for axis in range(3):
            voxel = np.floor(np.float64(xyz[point, axis]))
            cell = np.floor((voxel + 0.5) / side)
            cell_key = cell_key * bounds[1, axis] + np.int64(cell) - bounds[0, axis]
            inner_key += digits[axis, np.int64(voxel - cell * side)]
        keys[point] = cell_key * side**3 + inner_key


def compute_voxel_keys(xyz: ndarray, strides: Sequence[int]) -> ndarray:
    """(N,) int64 keys of the unit voxels of finite (N, 3) float32 `xyz`.

    Dividing by `strides[0] ** 3` gives the keys of the voxels of the next level, and so on.
    """
    side = math.prod(strides)
    columns = [np.ascontiguousarray(column) for column in xyz.T]  # whose extremes vectorise
    low, high = ([math.floor(f(column) / side) for column in columns] for f in (np.min, np.max))
    # One more cell at each end, for the rounding of that division.
    sizes = [last - first + 3 for first, last in zip(low, high, strict=True)]
    if math.prod(sizes) * side**3 >= 2**63:
        raise ValueError(f"xyz spans {[size * side for size in sizes]} voxels, over 2**63 in all")
    digits, positions, weight = np.zeros((3, side), np.int64), np.arange(side), 1
    for stride in strides:
        positions, digit = np.divmod(positions, stride)
        digits += weight * digit * stride ** np.arange(3)[:, None]
        weight *= stride**3
    keys = np.empty(len(xyz), np.int64)
    _compute_keys(xyz, np.array([np.subtract(low, 1), sizes], np.int64), digits, keys)
    return keys


@Kernel
def _pool_points(
    part: int,
    part_count: int,
    xyz: ndarray,
    features: ndarray,
    order: ndarray,
    starts: ndarray,
    lowest: ndarray,
    pooled: ndarray,
    parents: ndarray,
) -> None:
    channel_count = features.shape[1]
    sums = np.empty(channel_count + 3)  # float64, so that the order of the points has no effect
    for voxel in range(*get_part_range(part, part_count, len(lowest))):
        first = order[starts[voxel]]
        best = xyz[first, 2], xyz[first, 0], xyz[first, 1]
        top, count = best[0], starts[voxel + 1] - starts[voxel]
        sums[:] = 0
        for entry in range(starts[voxel], starts[voxel + 1]):
            point = order[entry]
            parents[point] = voxel
            candidate = xyz[point, 2], xyz[point, 0], xyz[point, 1]
            if candidate < best:
                best = candidate
            top = max(top, candidate[0])
            for axis in range(3):
                sums[channel_count + axis] += xyz[point, axis]
            for channel in range(channel_count):
                sums[channel] += features[point, channel]
        lowest[voxel, 2], lowest[voxel, 0], lowest[voxel, 1] = best
        for channel in range(channel_count):
            pooled[voxel, channel] = sums[channel] / count
        for axis in range(3):
            mean = sums[channel_count + axis] / count
            pooled[voxel, channel_count + axis] = 2 * (mean - lowest[voxel, axis])
        pooled[voxel, channel_count + 3] = 2 * np.sqrt(top - best[0])


def pool_points(
    xyz: ndarray, features: ndarray, order: ndarray, starts: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Pool (N, 3) `xyz` and (N, C) `features`. Voxel v holds `order[starts[v] : starts[v + 1]]`.

    Returns each voxel's lowest point (M, 3); its mean features, followed by measures of its
    centroid and of its top relative to that point (M, C + 4); and each point's voxel (N,).
    """
    voxel_count, parents = len(starts) - 1, np.empty(len(xyz), np.int64)
    lowest = np.empty((voxel_count, 3), np.float32)
    pooled = np.empty((voxel_count, features.shape[1] + VOXEL_STATISTIC_COUNT), np.float32)
    _pool_points(xyz, features, order, starts, lowest, pooled, parents)
    return lowest, pooled, parents
