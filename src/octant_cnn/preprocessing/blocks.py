"""The square blocks of a room, and the network's inputs for their points."""

import numpy as np

from octant_cnn.metadata import CELL_SIZE
from octant_cnn.preprocessing.scene import Scene

MIN_BLOCK_POINTS = 100  # smaller blocks are neither trained on nor sampled


def list_block_origins(
    scene: Scene, cells_per_side: int, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (K, 2) first cells of blocks that together cover the scene, and their point counts."""
    x_count, y_count = scene.cell_starts.shape[0], scene.cell_starts.shape[1] - 1
    # The last block ends where the scene does, so that every block has the full size.
    x, y = (
        np.unique(
            np.arange(0, max(size - cells_per_side, 0) + stride, stride).clip(
                max=max(size - cells_per_side, 0)
            )
        )
        for size in (x_count, y_count)
    )
    strips = scene.cell_starts[:, np.minimum(y + cells_per_side, y_count)] - scene.cell_starts[:, y]
    cumulative_counts = np.vstack([np.zeros_like(y), strips.cumsum(axis=0)])
    counts = cumulative_counts[np.minimum(x + cells_per_side, x_count)] - cumulative_counts[x]
    return np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2), counts.ravel()


def get_block_point_indices(
    scene: Scene, origin: np.ndarray, cells_per_side: int, local_indices: np.ndarray
) -> np.ndarray:
    """The indices in `scene` of the points that have `local_indices` within a block."""
    starts, ends = scene.get_block_ranges(origin[0], origin[1], cells_per_side)
    cumulative_counts = np.cumsum(ends - starts)
    range_indices = np.searchsorted(cumulative_counts, local_indices, side="right")
    return local_indices + (ends - cumulative_counts)[range_indices]


def sample_block_point_indices(scene: Scene, cells_per_side: int, point_count: int) -> np.ndarray:
    """The indices of `point_count` random points of each block, at a stride of one block.

    A block with fewer points repeats some.
    """
    origins, counts = list_block_origins(scene, cells_per_side, cells_per_side)
    point_indices = [np.empty(0, np.int64)]
    for origin, count in zip(origins, counts, strict=True):
        if count >= MIN_BLOCK_POINTS:
            local_indices = np.resize(np.random.default_rng(origin).permutation(count), point_count)
            point_indices.append(
                get_block_point_indices(scene, origin, cells_per_side, local_indices)
            )
    return np.concatenate(point_indices)


def build_block_inputs(
    scene: Scene, origin: np.ndarray, cells_per_side: int, point_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(..., 3) xyz, centred on the block in x and y, and (..., 6) rgb / 255 and xyz / extent."""
    xyz = scene.xyz.take(point_indices, axis=0)
    colors = scene.channels.take(point_indices, axis=0) / np.float32(255)
    features = np.concatenate([colors, xyz / np.maximum(scene.extent, np.float32(1e-6))], axis=-1)
    return xyz - np.array([*(origin + cells_per_side / 2) * CELL_SIZE, 0], np.float32), features
