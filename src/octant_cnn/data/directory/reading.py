"""Reading one of the user's files. Worker processes import this, and not Lightning."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import NO_LABEL, Cloud, read_cloud
from octant_cnn.io.clouds.columns import AMBIGUOUS_LABEL_NOTE
from octant_cnn.metadata import PartitionConfig, ReadingConfig
from octant_cnn.preprocessing.clouds import to_scenes
from octant_cnn.preprocessing.scene import Scene
from octant_cnn.preprocessing.subsampling import compute_subsampling_mask

_MIN_SCENE_POINTS = 32


def read_labelled_cloud(path: Path, reading: ReadingConfig) -> tuple[Cloud, np.ndarray]:
    """The cloud and its (N,) codes. Noise and points without coordinates have no label."""
    cloud = read_cloud(path, **reading.file_arguments).with_class_codes(reading.las_class_codes)
    if AMBIGUOUS_LABEL_NOTE in cloud.notes:
        raise InputError(
            f"{path}: has no header, and its fourth column may hold labels or intensities; if "
            "they are labels, set dataset.columns=[x,y,z,label]"
        )
    try:
        codes = cloud.labels(reading.label_field)
    except InputError as error:
        raise InputError(f"{error}; dataset.label_field= names the labels") from error
    codes[~cloud.measured] = NO_LABEL
    return cloud, codes


def build_training_scenes(
    cloud: Cloud, cloud_labels: np.ndarray, channels: list[str], partition: PartitionConfig
) -> list[Scene]:
    """The scenes of `cloud` with its (N,) labels, without those of a few stray points."""
    scenes, indices = to_scenes(cloud, channels, partition)
    sizes = list(map(len, scenes))
    labels = np.full(sum(sizes), NO_LABEL, np.int16)
    np.maximum.at(labels, indices[cloud.measured], cloud_labels[cloud.measured])
    selected = []
    for scene, own_labels in zip(scenes, np.split(labels, np.cumsum(sizes)[:-1]), strict=True):
        if len(scene) >= min(_MIN_SCENE_POINTS, max(sizes)):
            scene = replace(scene, labels=own_labels)
            mask = compute_subsampling_mask(scene, partition) if partition.kind == "tiles" else None
            selected.append(scene if mask is None else scene.select(mask))
    return selected
