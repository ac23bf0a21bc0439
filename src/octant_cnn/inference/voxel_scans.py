"""Labelling a user's scan with the octant U-Net, from chunks of points to chunks of results."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.inference.ground import compute_ground_heights
from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.regions import MAX_REGION_SIDE, label_store
from octant_cnn.inference.tile_context import TileContext
from octant_cnn.io.clouds import Cloud
from octant_cnn.metadata import PartitionConfig, Preprocessing
from octant_cnn.preprocessing.channels import ChannelCalibration, build_voxel_features
from octant_cnn.preprocessing.clouds import select_measured_points
from octant_cnn.preprocessing.ordering import shift_to_origin
from octant_cnn.preprocessing.point_store import PointStore
from octant_cnn.preprocessing.scale_check import check_scale

log = logging.getLogger(__name__)

_GROUND_CELL_VOXELS = 2


def label_chunks(
    network: Any,
    chunks: Iterable[Cloud],
    channels: Sequence[str],
    preprocessing: Preprocessing,
    *,
    votes: int | None = None,
    context: TileContext | None = None,
    ground_index: int | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> Iterator[tuple[Cloud, Prediction]]:
    """Each of the `chunks` of one scan with its prediction. They are iterated twice.

    `context` gives the points of the tiles around the scan. With `ground_index`, the
    index of a class, the predictions have heights above that class. `label_store` explains `votes`.
    """
    partition = preprocessing.blocking
    assert partition is not None

    def summarize(xyz: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        if ground_index is None:
            return probabilities
        is_ground = probabilities.argmax(axis=1) == ground_index
        heights = compute_ground_heights(xyz, is_ground, _GROUND_CELL_VOXELS * partition.voxel_size)
        return np.column_stack([probabilities, heights])

    if on_progress:
        on_progress(0)
    class_count, calibration = len(network.head.bias), ChannelCalibration(channels)
    with PointStore(len(channels), class_count + (ground_index is not None)) as store:
        for cloud in chunks:
            xyz = cloud.xyz if cloud.measured.all() else cloud.xyz[cloud.measured]
            if not store.point_count:
                check_scale(cloud.path, xyz, partition, is_mesh=cloud.is_mesh)
            store.append(xyz, calibration.read_channels(cloud))
        if not store.point_count:
            select_measured_points(cloud)  # raises the error
        if missing_names := ", ".join(calibration.missing_names):
            log.warning(
                "%s: lacks values of %s, and is labelled without", cloud.path, missing_names
            )
        for xyz, values in context.iterate_points(cloud.path) if context else ():
            store.append(xyz, values, is_context=True)
        del cloud, xyz
        label_store(
            network,
            store,
            calibration,
            preprocessing,
            votes=votes,
            summarize=summarize,
            on_progress=on_progress,
        )
        for cloud, results in zip(chunks, store.iterate_results(), strict=True):
            indices = (
                None
                if len(results) == len(cloud)
                else np.where(cloud.measured, cloud.measured.cumsum() - 1, -1)
            )
            if not len(results):  # only noise, whose row index of -1 must exist
                results = np.zeros((1, results.shape[1]), np.float32)
            heights = None if ground_index is None else results[:, class_count]
            yield cloud, Prediction(results[:, :class_count], indices, heights)


def to_voxel_inputs(
    cloud: Cloud, channels: Sequence[str], partition: PartitionConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The network's (N, 3) positions and its features, for all measured points as one region."""
    xyz = shift_to_origin(select_measured_points(cloud), partition.size) / partition.voxel_size
    if xyz[:, :2].max() > MAX_REGION_SIDE:
        raise InputError(
            f"{cloud.path}: spans {xyz[:, :2].max():,.0f} voxels, over the limit of "
            f"{MAX_REGION_SIDE:,} for one pass; split it into tiles"
        )
    calibration, xyz = ChannelCalibration(channels), xyz.astype(np.float32)
    calibration.apply(values := calibration.read_channels(cloud))
    return xyz, build_voxel_features(xyz, values, channels, partition)
