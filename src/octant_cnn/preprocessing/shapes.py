"""A user's cloud as a shape, alike for training, evaluation and prediction.

A shape is (N, 3 + C) float32: distinct points in the unit sphere, in an order that depends only on
their values, and then their channels.
"""

from collections.abc import Sequence

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.names import NORMALS
from octant_cnn.preprocessing.clouds import select_measured_points
from octant_cnn.preprocessing.normalization import to_unit_sphere
from octant_cnn.preprocessing.ordering import deduplicate_in_hash_order, shift_to_origin
from octant_cnn.preprocessing.outliers import find_distant_points, find_outliers

MAX_SHAPE_POINTS = 8192  # of a shape; a classifier's votes sample from these

ChannelScales = Sequence[tuple[float, float]]


def _read_points(cloud: Cloud, channels: Sequence[str]) -> np.ndarray:
    return np.hstack(
        [select_measured_points(cloud), cloud.stack_channels(channels)[cloud.measured]]
    )


def _deduplicate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = float(np.ptp(points[:, :3], axis=0).max())
    xyz, channels = shift_to_origin(points[:, :3], scale), points[:, 3:]
    unique_indices, inverse = deduplicate_in_hash_order(xyz, channels, scale)
    return np.hstack([xyz[unique_indices], channels[unique_indices]]), inverse


def normalize_shape(points: np.ndarray) -> np.ndarray:
    """(N, 3 + C) `points` with their coordinates in the unit sphere."""
    return np.hstack([to_unit_sphere(points[:, :3]), points[:, 3:]], dtype=np.float32)


def remove_outliers(points: np.ndarray) -> np.ndarray:
    """(N, 3 + C) distinct `points` in random order, without the stray ones."""
    return points[~find_outliers(points[:, :3], MAX_SHAPE_POINTS)]


def to_classified_shape(cloud: Cloud, channels: Sequence[str]) -> np.ndarray:
    """At most `MAX_SHAPE_POINTS` points, none of them stray."""
    points = _read_points(cloud, channels)
    points, _ = _deduplicate(points[~find_distant_points(points[:, :3])])
    return normalize_shape(remove_outliers(points))[:MAX_SHAPE_POINTS]


def to_segmented_shape(cloud: Cloud, channels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """All distinct points, and each input point's index among them, or -1."""
    points, inverse = _deduplicate(_read_points(cloud, channels))
    indices = np.full(len(cloud), -1, np.int32)
    indices[cloud.measured] = inverse
    return normalize_shape(points), indices


def find_normal_columns(channels: Sequence[str]) -> list[int]:
    """The indices of the normal's x, y and z among `channels`, or none."""
    columns = [channels.index(name) for name in NORMALS if name in channels]
    if len(columns) not in (0, len(NORMALS)):
        raise InputError(f"expected all of {', '.join(NORMALS)} among the channels, or none")
    return columns


def standardize_channels(
    values: np.ndarray, channels: Sequence[str], scales: ChannelScales
) -> np.ndarray:
    """(N, C) `values` as the network's features. Normals get length 1, and a missing value is 0."""
    offsets, divisors = np.array(scales, np.float32).T if scales else (0, 1)
    features = np.nan_to_num((values - offsets) / divisors, posinf=0, neginf=0)
    columns = find_normal_columns(channels)
    features[:, columns] /= np.linalg.norm(features[:, columns], axis=1, keepdims=True).clip(1e-12)
    return features


def rotate_shape(points: np.ndarray, rotation: np.ndarray, channels: Sequence[str]) -> np.ndarray:
    """(..., 3 + C) `points` times the (3, 3) `rotation`, which also turns their normals."""
    rotated = np.concatenate([points[..., :3] @ rotation, points[..., 3:]], axis=-1)
    if columns := [3 + column for column in find_normal_columns(channels)]:
        rotated[..., columns] = points[..., columns] @ rotation
    return rotated
