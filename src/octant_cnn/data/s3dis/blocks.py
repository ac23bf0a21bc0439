"""The `indoor3d_sem_seg_hdf5_data` release of S3DIS, copied once into memory-mapped arrays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octant_cnn.console import track_progress
from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.data.releases import describe_release, glob_visible
from octant_cnn.data.s3dis.classes import CLASS_NAMES
from octant_cnn.errors import InputError
from octant_cnn.io.hashing import hash_values
from octant_cnn.io.hdf5 import read_clouds, read_labels
from octant_cnn.io.text import read_lines

CHANNEL_COUNT = 9
OFFICIAL_SHAPE = (23585, 4096)


@dataclass(frozen=True)
class BlockDataset:
    """Rooms that are already partitioned, and so can only be evaluated block by block."""

    description: str
    fingerprint: str
    class_names: list[str]
    channels: np.ndarray  # (B, N, 9) float32: block xyz, rgb / 255, xyz / room extent
    labels: np.ndarray  # (B, N) uint8
    area: np.ndarray  # (B,) int64


def load_blocks(directory: Path) -> BlockDataset:
    listing = directory / "room_filelist.txt"
    area = np.array([_parse_area(room, listing) for room in read_lines(listing)], np.int64)
    stems = [
        path.stem.removeprefix("ply_data_all_")
        for path in glob_visible(directory, "ply_data_all_*.h5")
    ]
    last = max(map(int, filter(str.isdecimal, stems)), default=0)
    # The listing follows the files' numbers, so none may be skipped.
    paths = [directory / f"ply_data_all_{number}.h5" for number in range(last + 1)]
    cache = get_or_build_arrays("s3dis_blocks", str(directory), paths, _read_files(paths))
    channels, labels = cache.arrays["channels"], cache.arrays["labels"]
    if len(area) != len(labels):
        raise InputError(
            f"{listing}: names the rooms of {len(area)} blocks, but the files up to "
            f"{paths[-1].name} hold {len(labels)}; one is truncated or a file is missing"
        )
    contents = f"{len(labels)} blocks of {labels.shape[1]} points, scored by block"
    description = describe_release("S3DIS", "HDF5", contents, labels.shape == OFFICIAL_SHAPE)
    fingerprint = hash_values(hash_values(cache.metadata), area)
    return BlockDataset(description, fingerprint, list(CLASS_NAMES), channels, labels, area)


def _parse_area(room: str, listing: Path) -> int:
    if not (match := re.match(r"Area_(\d+)_", room)):
        raise InputError(f"{listing}: expected a room such as 'Area_1_office_2', found '{room}'")
    return int(match[1])


def _read_files(paths: list[Path]) -> Iterator[Record]:
    point_counts = set()
    for path in track_progress(paths, "Converting S3DIS blocks"):
        channels = read_clouds(path, CHANNEL_COUNT)
        labels = read_labels(path, "label", channels.shape[:2], len(CLASS_NAMES))
        point_counts.add(channels.shape[1])
        if len(point_counts) > 1:
            raise InputError(
                f"{path}: has blocks of {channels.shape[1]} points, unlike {paths[0].name}"
            )
        arrays = {"channels": np.asarray(channels, np.float32), "labels": labels.astype(np.uint8)}
        yield Record(arrays, hash_values(channels, labels))
