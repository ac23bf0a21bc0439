"""The statistics of a labelled scan, computed once and cached."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.data.directory.reading import read_labelled_cloud
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.listing import list_scan_files
from octant_cnn.io.clouds.names import COLORS, canonicalize_name
from octant_cnn.io.hashing import hash_values
from octant_cnn.metadata import ReadingConfig
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES, hash_cloud, select_measured_points
from octant_cnn.preprocessing.subsampling import estimate_block_size, estimate_voxel_block_size

# Others, such as the time or the flight line, would tell a network where it is, not what it sees.
DEFAULT_CHANNELS = (*COLORS, "intensity", "return_number", "number_of_returns")


class ChannelStatistics(NamedTuple):
    point_count: int
    mean: float
    variance: float


class ScanStatistics(BaseModel):
    point_count: int
    codes: dict[int, int]  # the count of each label code
    label_names: list[str] | None  # if the labels are text; the codes index these
    noise_count: int
    channels: dict[str, ChannelStatistics]
    block_size: float
    content_hash: str
    coordinate_hash: str


def get_or_compute_statistics(
    path: Path,
    reading: ReadingConfig,
    channels: list[str] | None,
    point_count: int | None,
    allows_missing: bool = False,
) -> ScanStatistics:
    """The file must have the `channels`, unless `allows_missing`.

    With None, the channels are those of `DEFAULT_CHANNELS` that it has. The block size is for
    tiles of `point_count` points, or for voxels if that is None.
    """
    options = channels, point_count, allows_missing
    records = (
        Record({}, _compute_statistics(scan, reading, *options).model_dump(mode="json"))
        for scan in [path]
    )
    key = [str(path), reading.model_dump(), *options]
    cache = get_or_build_arrays("scan_statistics", key, list_scan_files(path), records)
    return ScanStatistics.model_validate(cache.metadata[0])


def _compute_statistics(
    path: Path,
    reading: ReadingConfig,
    channels: list[str] | None,
    point_count: int | None,
    allows_missing: bool,
) -> ScanStatistics:
    cloud, codes = read_labelled_cloud(path, reading)
    field, xyz = (
        canonicalize_name(reading.label_field or cloud.label_field),
        select_measured_points(cloud),
    )
    if channels is None:
        channels = [
            name for name in DEFAULT_CHANNELS if name in cloud.channel_names and name != field
        ]
    elif field in channels:
        raise InputError(f"{cloud.path}: '{field}' holds the labels, and so cannot be a channel")
    unique_codes, counts = np.unique(codes, return_counts=True)
    if len(unique_codes) > MAX_LABEL_CODES:
        raise InputError(
            f"{cloud.path}: '{field}' has {len(unique_codes):,} codes, over the limit of "
            f"{MAX_LABEL_CODES}; are they object ids? dataset.label_field= names the labels"
        )
    label_names = cloud.list_label_names(reading.label_field)
    channel_statistics, hashes = {}, [hash_values(cloud.xyz, codes), *(label_names or ())]
    for name in channels:
        is_missing = allows_missing and not cloud.has_channel(name)
        values = np.full(len(cloud), np.nan) if is_missing else cloud.channel(name)
        hashes.append(hash_values(name, values))
        values = values[cloud.measured & np.isfinite(values)].astype(np.float64)
        channel_statistics[name] = (
            ChannelStatistics(len(values), values.mean(), values.var())
            if len(values)
            else ChannelStatistics(0, 0, 0)
        )
    return ScanStatistics(
        point_count=len(xyz),
        codes=dict(zip(unique_codes.tolist(), counts.tolist(), strict=True)),
        label_names=label_names,
        noise_count=int(np.count_nonzero(cloud.finite)) - len(xyz),
        channels=channel_statistics,
        block_size=estimate_block_size(xyz, point_count)
        if point_count
        else estimate_voxel_block_size(xyz),
        content_hash=hash_values(hashes),
        coordinate_hash=hash_cloud(cloud),
    )


def merge_statistics(parts: list[ChannelStatistics]) -> tuple[float, float]:
    """The mean and the standard deviation over all parts."""
    counts, means, variances = np.array(parts).T
    if not counts.any():
        return 0.0, 0.0
    mean = np.average(means, weights=counts)
    return float(mean), float(np.average(variances + (means - mean) ** 2, weights=counts) ** 0.5)
