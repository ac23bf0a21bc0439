"""A user's cloud as scenes, alike for training, evaluation and prediction."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.names import AXES
from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.channels import ChannelCalibration
from octant_cnn.preprocessing.gaps import split_at_gaps
from octant_cnn.preprocessing.ordering import (
    deduplicate_in_hash_order,
    hash_coordinates,
    shift_to_origin,
)
from octant_cnn.preprocessing.scale_check import check_scale
from octant_cnn.preprocessing.scene import Scene

MAX_LABEL_CODES = 255  # in a field of labels
MAX_SCENES = 1000  # of one file


def select_measured_points(cloud: Cloud) -> np.ndarray:
    """The (M, 3) points that have coordinates and are not flagged as noise."""
    if not cloud.measured.any():
        cause = "is neither noise nor withheld" if cloud.finite.any() else "has finite coordinates"
        raise InputError(f"{cloud.path}: none of its {len(cloud):,} points {cause}")
    return _select_measured(cloud, cloud.xyz)


def to_scenes(
    cloud: Cloud, channels: Sequence[str], partition: PartitionConfig
) -> tuple[list[Scene], np.ndarray]:
    """Unlabelled scenes of the distinct points: one, unless wide gaps separate the points.

    Also returns each input point's index in the concatenation of the scenes, or -1.
    """
    xyz = select_measured_points(cloud)
    if partition.kind == "voxels":
        calibration = ChannelCalibration(channels)
        calibration.apply(values := calibration.read_channels(cloud))
    else:
        values = _select_measured(cloud, cloud.stack_channels(channels))
    check_scale(cloud.path, xyz, partition, is_mesh=cloud.is_mesh)
    if partition.kind == "columns":
        values = np.nan_to_num(values).clip(0, 255).round().astype(np.uint8)
    groups = list(islice(split_at_gaps(xyz, partition.size), MAX_SCENES + 1))
    if len(groups) > MAX_SCENES:
        raise InputError(
            f"{cloud.path}: has more than {MAX_SCENES} groups of points that lie far apart; "
            "check unit=, or remove the stray points"
        )
    scenes, indices, point_count = [], np.empty(len(xyz), np.int32), 0
    for group in groups:
        scene, scene_indices = _build_scene(str(cloud.path), xyz[group], values[group], partition)
        indices[group] = scene_indices + point_count
        scenes.append(scene)
        point_count += len(scene)
    return scenes, _expand_to_all_points(cloud, indices)


def _build_scene(
    name: str, xyz: np.ndarray, values: np.ndarray, partition: PartitionConfig
) -> tuple[Scene, np.ndarray]:
    xyz = shift_to_origin(xyz, partition.size)
    unique_indices, inverse = deduplicate_in_hash_order(xyz, values, partition.size)
    xyz = xyz.astype(np.float32).take(unique_indices, axis=0)
    values = values.take(unique_indices, axis=0)
    no_labels = np.zeros(len(xyz), np.uint8)
    scene, order = Scene.from_points(name, xyz, values, no_labels, partition.cell_size)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return scene, rank[inverse]


def hash_cloud(cloud: Cloud) -> str:
    """A hash of the stored coordinates, which survives relabelling and a change of format."""
    if not cloud.finite.any():
        return ""
    stored = np.stack([cloud.source.get_values(axis) for axis in AXES], axis=1, dtype=np.float64)
    return hash_coordinates(stored if cloud.finite.all() else stored[cloud.finite])


def _select_measured(cloud: Cloud, values: np.ndarray) -> np.ndarray:
    return values if cloud.measured.all() else values[cloud.measured]


def _expand_to_all_points(cloud: Cloud, indices: np.ndarray) -> np.ndarray:
    expanded = np.full(len(cloud), -1, np.int32)
    expanded[cloud.measured] = indices
    return expanded
