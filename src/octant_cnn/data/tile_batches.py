"""Training batches of tiles, for the networks that take a fixed number of points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octant_cnn.data.anchors import Anchors, count_epoch_samples
from octant_cnn.data.arrays import sample_indices
from octant_cnn.data.transforms import augment_colors, augment_positions, sample_yaw_matrices
from octant_cnn.io.clouds.names import COLORS, NORMALS
from octant_cnn.metadata import AugmentationConfig, PartitionConfig
from octant_cnn.preprocessing.channels import find_group_columns
from octant_cnn.preprocessing.tiles import select_tile_points, tile_inputs

_MIN_TILE_COUNT = 256  # of an epoch


@dataclass(frozen=True)
class TileBatchBuilder:
    anchors: Anchors
    channels: Sequence[str]
    partition: PartitionConfig
    point_count: int
    augment: AugmentationConfig

    def count_samples(self, labelled_count: int) -> int:
        return count_epoch_samples(labelled_count, self.point_count, _MIN_TILE_COUNT)

    def __call__(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """`xyz` (B, N, 3), `features` (B, N, C) and `label` (B, N), with -1 for none."""
        tiles = [self._sample_tile(rng) for _ in range(batch_size)]
        xyz, channels, labels = map(np.stack, zip(*tiles, strict=True))
        xyz, features = tile_inputs(xyz, channels, self.partition)
        yaw_matrices = sample_yaw_matrices(self.augment, batch_size, rng)
        if columns := find_group_columns(self.channels, COLORS):
            augment_colors(self.augment, colors := features[..., columns], rng)
            features[..., columns] = colors
        if columns := find_group_columns(self.channels, NORMALS):
            features[..., columns] = features[..., columns] @ yaw_matrices
        xyz = augment_positions(self.augment, xyz, yaw_matrices, rng)
        return {"xyz": xyz, "features": features, "label": labels.astype(np.int64)}

    def _sample_tile(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        scene, point_index = self.anchors.sample(rng)
        # Prediction's tiles are up to twice as long as they are wide.
        margins = rng.permutation([0, rng.uniform(0, self.partition.size / 3)])
        indices, _ = select_tile_points(scene, np.array([point_index]), self.point_count, margins)
        indices = indices[sample_indices(len(indices), self.point_count, rng)]
        return scene.xyz[indices], scene.channels[indices], scene.labels[indices]
