"""Training batches for the octant U-Net: crops of several extents and densities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octant_cnn.data.anchors import Anchors, count_epoch_samples
from octant_cnn.data.disturbances import Crop, SurveyLabels, disturb_channels, disturb_geometry
from octant_cnn.data.transforms import augment_positions, sample_yaw_matrices
from octant_cnn.io.clouds.names import NORMALS
from octant_cnn.metadata import VOXELS_PER_BLOCK, AugmentationConfig, PartitionConfig
from octant_cnn.preprocessing.channels import build_voxel_features, find_group_columns
from octant_cnn.preprocessing.scene import Scene

_THINNING_PROBABILITY, _MAX_THINNING = 0.35, 40
_MIN_DENSITY, _MAX_DENSITY = 0.025, 16  # points in a voxel's footprint
_TYPICAL_POINTS_PER_VOXEL, _MAX_POINTS_PER_VOXEL = 2, 3
_MIN_CROP_COUNT = 400  # of an epoch
_MAX_RADIUS = 300  # in voxels
_CONTEXT_PROBABILITY, _CONTEXT_FRACTION, _CONTEXT_RADIUS_RATIO = 0.6, 0.3, 2.5


@dataclass(frozen=True)
class CropBatchBuilder:
    """A crop fills about `voxel_count` voxels, so it is wider where the scan is sparse or thinned.

    Most crops spend a part of them on sparse surroundings, which prediction's regions have too.
    """

    anchors: Anchors
    channels: Sequence[str]
    partition: PartitionConfig
    voxel_count: int
    augment: AugmentationConfig
    survey_labels: SurveyLabels | None = None

    def count_samples(self, labelled_count: int) -> int:
        return count_epoch_samples(
            labelled_count, _TYPICAL_POINTS_PER_VOXEL * self.voxel_count, _MIN_CROP_COUNT
        )

    def __call__(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The concatenated `xyz` (1, N, 3), `features` and `label` of crops of (B,) `sizes`."""
        crops = [self._sample_crop(rng) for _ in range(batch_size)]
        features = [
            build_voxel_features(crop.xyz, crop.channels, self.channels, self.partition)
            for crop in crops
        ]
        return {
            "sizes": np.array([len(crop.xyz) for crop in crops]),
            "xyz": np.concatenate([crop.xyz for crop in crops])[None],
            "features": np.concatenate(features)[None],
            "label": np.concatenate([crop.labels for crop in crops])[None],
        }

    def _sample_crop(self, rng: np.random.Generator) -> Crop:
        scene, anchor = self.anchors.sample(rng)
        indices = self._select_points(scene, anchor, rng)
        xyz = (scene.xyz.take(indices, axis=0) - scene.xyz[anchor]) / np.float32(
            self.partition.size
        )
        channels = scene.channels.take(indices, axis=0).astype(np.float32)
        yaw_matrices = sample_yaw_matrices(self.augment, 1, rng)
        xyz = augment_positions(self.augment, xyz[None], yaw_matrices, rng)[0] * VOXELS_PER_BLOCK
        if columns := find_group_columns(self.channels, NORMALS):
            channels[:, columns] = channels[:, columns] @ yaw_matrices[0]
        crop = Crop(xyz, channels, scene.labels[indices].astype(np.int64))
        crop = disturb_geometry(crop, self.partition.voxel_size, self.survey_labels, rng)
        disturb_channels(crop.channels, self.channels, self.augment, rng)
        crop.xyz[:] += rng.uniform(0, 2 * VOXELS_PER_BLOCK, 3).astype(np.float32)  # moves the grid
        return crop

    def _select_points(self, scene: Scene, anchor: int, rng: np.random.Generator) -> np.ndarray:
        voxel_size, center = self.partition.voxel_size, scene.xyz[anchor, :2]
        has_context = rng.random() < _CONTEXT_PROBABILITY
        context_count = int(self.voxel_count * _CONTEXT_FRACTION) * has_context
        core_count = self.voxel_count - context_count

        def query_square(radius: float) -> np.ndarray:
            return scene.query_rectangle(center - radius * voxel_size, center + radius * voxel_size)

        def sample_points(indices: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
            """At most `count` of `indices`, and their distances from the centre in voxels."""
            if count < len(indices):
                indices = rng.choice(indices, int(count), replace=False, shuffle=False)
            x, y = np.abs(scene.xyz.take(indices, axis=0)[:, :2] - center).T
            return indices, np.maximum(x, y) / voxel_size

        radius = float(VOXELS_PER_BLOCK)
        density = len(query_square(radius)) / (2 * radius + scene.cell_size / voxel_size) ** 2
        fraction = min(1.0, _MAX_DENSITY / density)
        if rng.random() < _THINNING_PROBABILITY:
            fraction *= np.clip(density / _MIN_DENSITY, 1, _MAX_THINNING) ** -rng.random()
        max_count = core_count * np.clip(density * fraction, 1.5, _MAX_POINTS_PER_VOXEL)
        while len(indices := query_square(radius)) * fraction < max_count and radius < _MAX_RADIUS:
            radius *= 1.3
        indices, distances = sample_points(indices, max(1, len(indices) * fraction))
        order = distances.argsort()[: int(max_count)]
        indices, distances = indices[order], distances[order]
        x, y, z = (scene.xyz.take(indices, axis=0) / voxel_size).astype(np.int64).T
        first_indices = np.sort(np.unique((x << 42) + (y << 21) + z, return_index=True)[1])
        if len(first_indices) <= core_count and len(indices) < int(max_count):
            return indices  # the scene has no more points within reach
        last = first_indices[:core_count][-1]
        indices, radius = indices[: last + 1], distances[last]
        if not has_context:
            return indices
        outer_radius = min(_CONTEXT_RADIUS_RATIO * radius, _MAX_RADIUS)
        outer = query_square(outer_radius)
        outer, distances = sample_points(outer, min(len(outer) * fraction, 3 * context_count))
        outer = rng.permutation(outer[(distances > radius) & (distances <= outer_radius)])
        return np.concatenate([indices, outer[:context_count]])
