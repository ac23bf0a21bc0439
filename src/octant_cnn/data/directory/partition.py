"""The channels, their scales and the block size that suit the user's training scans."""

import logging
from collections.abc import Mapping

import numpy as np

from octant_cnn.data.directory.statistics import ScanStatistics, merge_statistics
from octant_cnn.io.clouds.names import COLORS, NORMALS
from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.channels import FIXED_SCALES

log = logging.getLogger(__name__)

_MAX_DENSITY_RATIO = 4  # times the target density; trees and walls stay below it


def select_channels(train: list[ScanStatistics], scans: list[ScanStatistics]) -> list[str]:
    """The channels that all `scans` have, and that vary in those of `train`."""
    shared = [name for name in train[0].channels if all(name in scan.channels for scan in scans)]
    if missing := sorted({name for scan in train for name in scan.channels} - set(shared)):
        log.warning("not every file has %s, so the model does without", ", ".join(missing))
    return [n for n in shared if merge_statistics([scan.channels[n] for scan in train])[1] > 0]


def build_partition(
    scans: list[ScanStatistics],
    channels: list[str],
    pretrained_scales: Mapping[str, tuple[float, float]],
    *,
    block_size: float | None,
    point_count: int | None,
) -> PartitionConfig:
    """For tiles of `point_count` points, or for voxels if that is None."""
    scales = {name: merge_statistics([s.channels[name] for s in scans]) for name in channels}
    # The augmentation of tiles takes colours from 0 to 1, and all augmentation rotates normals.
    scales |= dict.fromkeys(COLORS, (0.0, 255.0)) if point_count else FIXED_SCALES
    scales |= dict.fromkeys(NORMALS, (0.0, 1.0)) | dict(pretrained_scales)
    channel_scales = [(scales[name][0], scales[name][1] or 1.0) for name in channels]
    sizes, counts = np.array([(scan.block_size, scan.point_count) for scan in scans]).T
    median_size = np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")
    size = block_size or float(f"{median_size:.2g}")
    if point_count is None:
        return PartitionConfig.for_voxels(size, channel_scales)
    return PartitionConfig(
        kind="tiles",
        size=size,
        usual_points=point_count,
        most_points=_MAX_DENSITY_RATIO * point_count,
        channel_scales=channel_scales,
    )
