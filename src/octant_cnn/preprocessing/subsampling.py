"""The point density of a scan: a block size that suits it, and subsampling."""

import logging

import numpy as np

from octant_cnn.metadata import CELL_SIZE, MIN_OUTDOOR_VOXEL_SIZE, VOXELS_PER_BLOCK, PartitionConfig
from octant_cnn.preprocessing.scene import Scene

log = logging.getLogger(__name__)

_MAX_DENSITY_RATIO, _MAX_SPARSITY_RATIO = 1.5, 8
_VOXEL_BLOCK_POINTS, _OUTDOOR_BLOCK_SIZE = 400, 10.0
_MIN_SAMPLE_COUNT, _SAMPLES_PER_BLOCK, _MIN_BLOCKS_FOR_MEDIAN = 200_000, 32, 16


def estimate_block_size(xyz: np.ndarray, point_count: int, height_ratio: float = 0.5) -> float:
    """The side of a square that typically holds `point_count` of the (N, 3) `xyz`.

    In a dense scan such a square would cover only a fragment of an object, so the side is also at
    least `height_ratio` times the vertical extent of its content.
    """
    sample_count = min(
        len(xyz), max(_MIN_SAMPLE_COUNT, len(xyz) * _SAMPLES_PER_BLOCK // point_count)
    )
    sample = xyz[np.random.default_rng(0).choice(len(xyz), sample_count, replace=False)]
    sample = sample - np.median(sample, axis=0)
    low, high = np.quantile(sample, [0.01, 0.99], axis=0)
    size = max_size = float((high - low).max()) or 1.0
    # In a scan of few blocks, the boundary truncates most squares and biases the median.
    quantile = 0.5 if len(xyz) > _MIN_BLOCKS_FOR_MEDIAN * point_count else 0.75
    for _ in range(8):
        square_ids = _assign_squares(sample, size)
        typical_count = (
            np.quantile(np.bincount(square_ids)[square_ids], quantile) * len(xyz) / sample_count
        )
        size = float(np.clip(size * np.sqrt(point_count / typical_count), max_size / 1e5, max_size))
    for _ in range(3):
        square_ids = _assign_squares(sample, 2 * size)
        counts, height = np.bincount(square_ids), sample[:, 2]
        squared = (height - (np.bincount(square_ids, height) / counts)[square_ids]) ** 2
        vertical_extents = 3 * np.sqrt(np.bincount(square_ids, squared) / counts)
        size = max(size, float(np.quantile(vertical_extents[square_ids], 0.75)) * height_ratio)
    return size


def estimate_voxel_block_size(xyz: np.ndarray) -> float:
    """The side of 25 voxels that suit the (N, 3) `xyz`, in metres.

    A voxel is at least 0.8 point spacings wide, and 2% of the height of what stands in the scan.
    Outdoors that becomes 2.8%, up to 0.4 m, since the ground and the roofs there are wide.
    """
    size = estimate_block_size(xyz, _VOXEL_BLOCK_POINTS)
    if MIN_OUTDOOR_VOXEL_SIZE * VOXELS_PER_BLOCK <= size < _OUTDOOR_BLOCK_SIZE:
        size = estimate_block_size(xyz, _VOXEL_BLOCK_POINTS, height_ratio=0.7)
        return min(size, _OUTDOOR_BLOCK_SIZE)
    return size


def _assign_squares(xyz: np.ndarray, size: float) -> np.ndarray:
    """For each point, the index of its square among the occupied ones."""
    x, y = np.floor(xyz[:, :2] / size).astype(np.int64).T
    return np.unique(x * 2**31 + y, return_inverse=True)[1]


def compute_density_mask(room: Scene, max_density: float | None) -> np.ndarray | None:
    """(N,) bool: a uniform sample of `max_density` points a square metre. None keeps all.

    Training samples a block uniformly too, so the network sees the same distribution.
    """
    if max_density is None:
        return None
    area = np.count_nonzero(np.diff(room.cell_starts, axis=1)) * CELL_SIZE**2
    if len(room) < _MAX_DENSITY_RATIO * max_density * area:
        return None
    return np.random.default_rng(0).random(len(room), np.float32) < max_density * area / len(room)


def compute_subsampling_mask(scene: Scene, partition: PartitionConfig) -> np.ndarray | None:
    """(N,) bool: the points that reduce the scene to the model's density. None keeps all.

    Only dense regions lose points, so the far parts of a terrestrial scan keep theirs. Each cell
    keeps its first points, whose order is pseudo-random.
    """
    starts, cells_per_side = scene.cell_starts, partition.cells_per_side
    x_count, y_count = starts.shape[0], starts.shape[1] - 1
    x, y = np.nonzero(starts[:, 1:] > starts[:, :-1])
    first, cell_counts = starts[x, y], starts[x, y + 1] - starts[x, y]
    left = (x - cells_per_side // 2).clip(0, max(x_count - cells_per_side, 0))
    front = (y - cells_per_side // 2).clip(0, max(y_count - cells_per_side, 0))
    back = np.minimum(front + cells_per_side, y_count)
    block_counts = np.zeros_like(cell_counts)
    for strip in range(min(cells_per_side, x_count)):
        block_counts += starts[left + strip, back] - starts[left + strip, front]
    typical_count = np.quantile(block_counts, 0.5, weights=cell_counts, method="inverted_cdf")
    if partition.kind == "tiles" and typical_count * _MAX_SPARSITY_RATIO < min(
        partition.usual_points, len(scene)
    ):
        log.warning(
            "%s: has about %d points in a block of %g m, where the model expects %d; is its unit "
            "right? The labels may be poor",
            *(scene.name, typical_count, partition.size, partition.usual_points),
        )
    is_denser = typical_count > _MAX_DENSITY_RATIO * partition.usual_points
    limit = partition.usual_points if is_denser else partition.most_points
    if block_counts.max() <= limit:
        return None
    return np.arange(len(scene)) < np.repeat(
        first + np.ceil(cell_counts * limit / block_counts), cell_counts
    )
