"""The geometric features of voxels, which are all functions of offsets in voxels."""

import numpy as np
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper

NEIGHBOR_FEATURE_COUNT, CHILD_FEATURE_COUNT = 32, 4

_LINEAR_RANGE = np.float32(0.05)
_HEIGHT_GAIN = 6.0  # heights above a plane are much smaller than offsets
# A neighbour is on a voxel's own surface if it lies within about this slope and step of it.
_SURFACE_SLOPE, _SURFACE_STEP = 0.35, 0.15
_RIDGE = 0.05  # keeps a plane through fewer than three points level


def compress_lengths(lengths: ndarray) -> ndarray:
    """`d / sqrt(|d| + 0.05)` in place, so that both small and large float32 lengths count."""
    _compress(lengths.reshape(-1))
    return lengths


@Kernel
def _compress(part: int, part_count: int, lengths: ndarray) -> None:
    first, last = get_part_range(part, part_count, len(lengths))
    values = lengths[first:last]
    for index in range(len(values)):
        values[index] /= np.sqrt(abs(values[index]) + _LINEAR_RANGE)


@jit_helper
def _fit_plane(row: ndarray, is_surface: bool, start: int) -> tuple[float, float]:
    """Fit `dz = height + a dx + b dy` to the 8 offsets in `row`, and write 4 values at `start`."""
    n = xx = yy = _RIDGE
    sx = sy = sz = xy = xz = yz = zz = 0.0
    for slot in range(8):
        u, v, w = row[3 * slot], row[3 * slot + 1], row[3 * slot + 2]
        squared_distance = u * u + v * v
        weight = np.float64(squared_distance + w * w > 0)  # an empty octant has no offset
        if is_surface:
            excess = w * w / (_SURFACE_SLOPE**2 * squared_distance + _SURFACE_STEP**2)
            weight /= 1 + excess * excess
        wu, wv, ww = weight * u, weight * v, weight * w
        n, sx, sy, sz, zz = n + weight, sx + wu, sy + wv, sz + ww, zz + ww * w
        xx, xy, yy, xz, yz = xx + wu * u, xy + wu * v, yy + wv * v, xz + wu * w, yz + wv * w
    mx, my, mz = sx / n, sy / n, sz / n
    xx, xy, yy, xz, yz = xx - sx * mx, xy - sx * my, yy - sy * my, xz - sx * mz, yz - sy * mz
    scale = 1 / (xx * yy - xy * xy)
    a, b = (xz * yy - yz * xy) * scale, (yz * xx - xz * xy) * scale
    height = mz - a * mx - b * my
    residual = zz - sz * mz - a * xz - b * yz - _RIDGE * (height * height + a * a + b * b)
    row[start] = _HEIGHT_GAIN * height
    row[start + 1] = _HEIGHT_GAIN * np.sqrt(max(residual, 0.0) / n)
    row[start + 2], row[start + 3] = np.sqrt(a * a + b * b), n / 4
    return a, b


@Kernel
def _describe_neighbors(
    part: int,
    part_count: int,
    xyz: ndarray,
    neighbors: ndarray,
    gain: float,
    out: ndarray,
    slopes: ndarray,
) -> None:
    for voxel in range(*get_part_range(part, part_count, len(xyz))):
        row = out[voxel]
        for slot in range(8):
            other = np.uint64(neighbors[voxel, slot])
            for axis in range(3):
                row[3 * slot + axis] = (xyz[voxel, axis] - xyz[other, axis]) * gain
        _fit_plane(row, np.bool_(False), np.int64(24))
        slopes[voxel, 0], slopes[voxel, 1] = _fit_plane(row, np.bool_(True), np.int64(28))


def describe_neighbors(xyz: ndarray, neighbors: ndarray, size: float) -> tuple[ndarray, ndarray]:
    """(M, 32) features of voxels of `size` at (M, 3) `xyz`, and their surfaces' (M, 2) slopes.

    The features are the offsets from the (M, 8) `neighbors`. Then, for the plane through all of
    them and for that through those on the voxel's own surface: the height above it, their scatter
    about it, its slope and their number. All are compressed.
    """
    out = np.empty((len(xyz), NEIGHBOR_FEATURE_COUNT), np.float32)
    slopes = np.empty((len(xyz), 2), np.float32)
    _describe_neighbors(xyz, neighbors, np.float32(1 / size), out, slopes)
    return compress_lengths(out), slopes


@Kernel
def _describe_children(
    part: int,
    part_count: int,
    children: ndarray,
    parents: ndarray,
    xyz: ndarray,
    slopes: ndarray,
    gain: float,
    out: ndarray,
) -> None:
    for child in range(*get_part_range(part, part_count, len(children))):
        voxel, row = np.uint64(parents[child]), out[child]
        for axis in range(3):
            row[axis] = (children[child, axis] - xyz[voxel, axis]) * gain
        row[3] = _HEIGHT_GAIN * (row[2] - slopes[voxel, 0] * row[0] - slopes[voxel, 1] * row[1])


def describe_children(
    children: ndarray, parents: ndarray, xyz: ndarray, slopes: ndarray, size: float
) -> ndarray:
    """(K, 4) compressed: each child's offset from its parent, and its height above its surface."""
    out = np.empty((len(children), CHILD_FEATURE_COUNT), np.float32)
    _describe_children(children, parents, xyz, slopes, np.float32(1 / size), out)
    return compress_lengths(out)
