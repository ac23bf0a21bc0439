"""Tiles of a scan: each holds exactly the network's number of points, whatever the density.

Blocks of one size would have to be padded with repeated points, which cost time and hide each
other's neighbours. A tile is a rectangle with the points nearest to it.
"""

from collections.abc import Iterator

import numpy as np

from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.height_features import compute_height_features
from octant_cnn.preprocessing.scene import Scene

_MAX_CHANNEL_VALUE = 5  # in standard deviations
_MAX_POSITION = 100  # in block sizes


def partition_scene(scene: Scene, max_point_count: int) -> Iterator[np.ndarray]:
    """The point indices of each core: rectangles of equal count, at most `max_point_count`."""
    pending = [(np.arange(len(scene), dtype=np.int32), scene.xyz[:, 0], scene.xyz[:, 1])]
    while pending:
        indices, x, y = pending.pop()
        core_count = -(-len(indices) // max_point_count)
        if core_count == 1:
            yield indices
            continue
        split_index = len(indices) * (core_count // 2) // core_count
        order = (x if np.ptp(x) >= np.ptp(y) else y).argpartition(split_index)
        pending += [
            (indices[half], x[half], y[half]) for half in (order[split_index:], order[:split_index])
        ]


def select_tile_points(
    scene: Scene, core: np.ndarray, point_count: int, margins: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of `core` and of the points nearest to it: `point_count`, or all of the scene.

    `margins` widens the core's rectangle in x and y. Each index comes with a weight, which falls
    from 1 in the rectangle to almost 0 at the tile's boundary.
    """
    core_xyz = scene.xyz.take(core, axis=0)
    low = np.array([core_xyz[:, 0].min(), core_xyz[:, 1].min()]) - np.float32(margins)
    high = np.array([core_xyz[:, 0].max(), core_xyz[:, 1].max()]) + np.float32(margins)
    point_count, radius = min(point_count, len(scene)), scene.cell_size * 0.6
    while True:
        indices = scene.query_rectangle(low - radius, high + radius)
        x, y, _ = scene.xyz.take(indices, axis=0).T
        distance = np.maximum(
            np.maximum(low[0] - x, x - high[0]), np.maximum(low[1] - y, y - high[1])
        )
        if np.count_nonzero(distance <= radius) >= point_count:
            break
        radius *= 2
    distance[indices.searchsorted(core)] = -np.inf
    nearest = np.sort(distance.argpartition(point_count - 1)[:point_count])
    distance = distance[nearest].clip(min=0)
    return indices[nearest], 1.001 - distance / (distance.max() or 1)


def tile_inputs(
    xyz: np.ndarray, channels: np.ndarray, blocking: PartitionConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs for tiles of (B, N, 3) `xyz` in metres and (B, N, C) `channels`.

    Returns (B, N, 3) positions in block sizes from each tile's median, and (B, N, C + 20) features.
    """
    center = np.median(xyz[:, :: 1 + xyz.shape[1] // 128], axis=1, keepdims=True)
    xyz = ((xyz - center) / np.float32(blocking.size)).clip(-_MAX_POSITION, _MAX_POSITION)
    offsets, divisors = np.array(blocking.channel_scales, np.float32).reshape(-1, 2).T
    scaled = ((channels - offsets) / divisors).clip(-_MAX_CHANNEL_VALUE, _MAX_CHANNEL_VALUE)
    scaled[np.isnan(scaled)] = 0
    return xyz, np.concatenate([scaled, compute_height_features(xyz, xyz.shape[1] ** -0.5)], axis=2)
