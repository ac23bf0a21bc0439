"""Features of the height of each point of a tile, relative to its neighbours.

A few centimetres decide what is ground. They are a thousandth of an aerial tile's width, and a
network that had to find them in the coordinates would need far more data and steps. Lengths here
are in point spacings, measured on the ground.
"""

import numpy as np

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper

_COLUMN_RADII, _PLANE_RADII = (1.5, 3.0, 6.0), (3.0, 1.5)
# A neighbour is on a point's own surface if it lies within this slope and step of it.
_SURFACE_SLOPE, _SURFACE_STEP = 0.35, 0.15
_RIDGE = 0.1  # keeps a plane through fewer than three points level
# For each feature, the smallest value that matters. Larger ones are compressed logarithmically.
_RESOLUTIONS = np.array(
    [0.02, 0.02, 0.02, 0.1] * len(_COLUMN_RADII) + [0.02, 0.02, 0.05, 0.1] * len(_PLANE_RADII),
    np.float32,
)
HEIGHT_FEATURE_COUNT = len(_RESOLUTIONS)


def compute_height_features(xyz: np.ndarray, spacing: float) -> np.ndarray:
    """(B, N, 3) -> (B, N, 20), with magnitudes of about 1.

    For the points within each column's radius: the height above the lowest and above their mean,
    the steepest slope down to one, and the fraction that lie lower. For the plane through a point's
    neighbours on its own surface: the height above it, their scatter, its slope, and their density.
    """
    batch_size, point_count, _ = xyz.shape
    order = xyz[..., 0].argsort(axis=1)
    sorted_indices = (order + point_count * np.arange(batch_size)[:, None]).ravel()
    axes = np.ascontiguousarray(xyz.reshape(-1, 3).take(sorted_indices, axis=0).T) / np.float32(
        spacing
    )
    features = np.empty((batch_size, point_count, HEIGHT_FEATURE_COUNT), np.float32)
    _feature_kernel(
        axes.reshape(3, batch_size, point_count), order, np.empty_like(order, np.uint32), features
    )
    features /= _RESOLUTIONS
    return np.arcsinh(features, out=features) / np.float32(2)


@jit_helper
def _compute_column_features(
    xyz: tuple, i: int, start: int, end: int, radius: float, features: np.ndarray
) -> None:
    (x, y, z), units, limit = xyz, np.float32(2**12), np.float32(radius * radius)
    # In integers, because the compiler vectorises their sums and maxima.
    max_height, max_slope, total = np.int32(0), np.int32(0), np.int64(0)
    count, lower_count = np.int32(0), np.int32(0)
    for j in range(np.uint64(start), np.uint64(end)):
        dx, dy, dz = x[i] - x[j], y[i] - y[j], (z[i] - z[j]) * units
        squared = dx * dx + dy * dy
        near = np.int32(squared <= limit)
        above = np.int32(np.int32(dz) * near)
        slope = np.int32(np.int32(dz / np.sqrt(squared + np.float32(0.01))) * near)
        max_height, max_slope, total = max(max_height, above), max(max_slope, slope), total + above
        count, lower_count = np.int32(count + near), np.int32(lower_count + (above > 0))
    features[0], features[1] = max_height / units, total / count / units
    features[2], features[3] = max_slope / units, lower_count / count


@jit_helper
def _filter_surface_neighbors(
    xyz: tuple, i: int, neighbor_indices: np.ndarray, radius: float
) -> int:
    """Move to the front, and count, the neighbours within `radius` and on point i's surface."""
    (x, y, z), count = xyz, 0
    for j in neighbor_indices:
        dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
        distance = np.sqrt(dx * dx + dy * dy)
        limit = np.float32(_SURFACE_SLOPE) * distance + np.float32(_SURFACE_STEP)
        neighbor_indices[np.uint64(count)] = j
        count += (j != i) & (distance <= radius) & (abs(dz) <= limit)
    return count


@jit_helper
def _compute_plane_features(
    xyz: tuple, i: int, neighbor_indices: np.ndarray, radius: float, features: np.ndarray
) -> None:
    (x, y, z), count = xyz, len(neighbor_indices)
    sx = sy = sz = xx = xy = yy = xz = yz = zz = 0.0
    for j in neighbor_indices:
        u, v, w = np.float64(x[i] - x[j]), np.float64(y[i] - y[j]), np.float64(z[i] - z[j])
        sx, sy, sz, zz = sx + u, sy + v, sz + w, zz + w * w
        xx, xy, yy, xz, yz = xx + u * u, xy + u * v, yy + v * v, xz + u * w, yz + v * w
    # Least squares for dz = height + a dx + b dy, with the height eliminated.
    n = count + _RIDGE
    cxx, cxy, cyy = xx + _RIDGE - sx * sx / n, xy - sx * sy / n, yy + _RIDGE - sy * sy / n
    cxz, cyz = xz - sx * sz / n, yz - sy * sz / n
    determinant = cxx * cyy - cxy * cxy
    a, b = (cxz * cyy - cyz * cxy) / determinant, (cyz * cxx - cxz * cxy) / determinant
    height = (sz - a * sx - b * sy) / n
    residual = zz - height * sz - a * xz - b * yz - _RIDGE * (height * height + a * a + b * b)
    features[0], features[1] = height, np.sqrt(max(residual, 0.0) / max(count, 1))
    features[2], features[3] = np.sqrt(a * a + b * b), count / (np.pi * radius * radius)


def _compute_sorted_features(
    part: int,
    part_count: int,
    axes: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
    features: np.ndarray,
) -> None:
    """`axes` (3, B, N) is sorted by x, and `order` has the unsorted indices."""
    point_count, plane_offset = axes.shape[2], 4 * len(_COLUMN_RADII)
    for cloud in range(*get_part_range(part, part_count, axes.shape[1])):
        x, y, _ = xyz = axes[0, cloud], axes[1, cloud], axes[2, cloud]
        near, cloud_features = scratch[cloud], features[cloud]
        for scale, radius in enumerate(_COLUMN_RADII):
            start = end = 0
            for i in range(point_count):
                while x[start] < x[i] - radius:
                    start += 1
                while end < point_count and x[end] <= x[i] + radius:
                    end += 1
                point_features = cloud_features[order[cloud, i]]
                _compute_column_features(xyz, i, start, end, radius, point_features[4 * scale :])
                if radius != _PLANE_RADII[0]:
                    continue
                count, max_offset, center_y = 0, np.float32(radius), y[i]
                for j in range(np.uint64(start), np.uint64(end)):
                    near[np.uint64(count)] = j
                    count += abs(y[j] - center_y) <= max_offset
                for plane_index, plane_radius in enumerate(_PLANE_RADII):
                    count = _filter_surface_neighbors(xyz, i, near[:count], plane_radius)
                    _compute_plane_features(
                        xyz,
                        i,
                        near[:count],
                        plane_radius,
                        point_features[plane_offset + 4 * plane_index :],
                    )


_feature_kernel = Kernel(_compute_sorted_features)
