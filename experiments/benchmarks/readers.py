"""Each release of ModelNet40, ShapeNetPart and S3DIS, on generated files. `kitti` has KITTI."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from experiments.benchmarks.harness import Row, measure_seconds
from octant_cnn.data.modelnet40 import load_modelnet40
from octant_cnn.data.s3dis.classes import CLASS_NAMES
from octant_cnn.data.s3dis.datamodule import load_s3dis
from octant_cnn.data.shapenetpart import load_shapenetpart
from tests.data import layouts

CLOUD_COUNTS, POINT_COUNT = (20, 200), 2048  # of a release of shapes or blocks
ROOM_POINT_COUNTS = (400_000, 4_000_000)
ROOM_COUNT, OBJECT_COUNT = 8, 10
REPEAT_COUNT = 3

_PARTS_TEXT = partial(layouts.write_shapenetpart_text, val=1, test=1)
# Each with its reader, and a writer of (directory, cloud count, point count).
RELEASES = {
    "ModelNet40, HDF5": (
        load_modelnet40,
        lambda directory, n, points: layouts.write_modelnet_hdf5(directory, n - 1, 1, points),
    ),
    "ModelNet40, resampled text": (
        load_modelnet40,
        lambda directory, n, points: layouts.write_modelnet_resampled(directory, n - 1, 1, points),
    ),
    "ModelNet40, OFF boxes": (
        load_modelnet40,
        lambda directory, n, points: layouts.write_modelnet_off(directory, n - 1, 1),
    ),
    "ShapeNetPart, HDF5": (
        load_shapenetpart,
        lambda directory, n, points: layouts.write_shapenetpart_hdf5(
            directory, n - 2, 1, 1, points
        ),
    ),
    "ShapeNetPart, text with normals": (
        load_shapenetpart,
        lambda directory, n, points: _PARTS_TEXT(
            directory, normals=True, train=n - 2, points=points
        ),
    ),
    "ShapeNetPart, .pts and .seg": (
        load_shapenetpart,
        lambda directory, n, points: _PARTS_TEXT(
            directory, normals=False, train=n - 2, points=points
        ),
    ),
    "S3DIS, HDF5 blocks": (load_s3dis, layouts.write_s3dis_blocks),
}


def measure() -> Iterator[Row]:
    """Each time is the best of a few. A later load finds the cache that the first one filled."""
    for name, (load, write) in RELEASES.items():
        for cloud_count in CLOUD_COUNTS:
            with tempfile.TemporaryDirectory() as root:
                write(Path(root), cloud_count, POINT_COUNT)
                first_seconds, cached_seconds = _time_loads(load, Path(root))
            yield (
                f"{name}: {cloud_count} x {POINT_COUNT}, first load",
                cloud_count / first_seconds,
                "clouds/s",
            )
            yield f"{name}: {cloud_count} x {POINT_COUNT}, later", 1000 * cached_seconds, "ms"
    for point_count in ROOM_POINT_COUNTS:
        with tempfile.TemporaryDirectory() as root:
            yield from _measure_rooms(Path(root), point_count)


def _time_loads(load: Callable[[Path], object], root: Path) -> tuple[float, float]:
    def time_with_new_cache() -> list[float]:
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, OCTANT_CACHE=cache),
        ):
            return [measure_seconds(partial(load, root)) for _ in range(2)]

    first_seconds, cached_seconds = np.min(
        [time_with_new_cache() for _ in range(REPEAT_COUNT)], axis=0
    )
    return first_seconds, cached_seconds


def _measure_rooms(root: Path, point_count: int) -> Iterator[Row]:
    files = _write_rooms(root, point_count)
    first_seconds, cached_seconds = _time_loads(load_s3dis, root)
    parse_seconds = min(
        measure_seconds(lambda: [np.loadtxt(path) for path in files]) for _ in range(REPEAT_COUNT)
    )
    millions = point_count / 1e6
    title = f"S3DIS, raw text: {millions:g} M points"
    yield f"{title}, first load", millions / first_seconds, "M points/s"
    yield f"{title}, np.loadtxt on one thread", millions / parse_seconds, "M points/s"
    yield f"{title}, later", 1000 * cached_seconds, "ms"


def _write_rooms(root: Path, point_count: int) -> list[Path]:
    rng = np.random.default_rng(0)
    table = rng.uniform(
        (-20, 30, 0, 0, 0, 0),
        (-14, 35, 3, 256, 256, 256),
        (point_count // ROOM_COUNT // OBJECT_COUNT, 6),
    )
    # Formatting is far slower than reading, so all objects share one text.
    text = io.BytesIO()
    np.savetxt(text, table, fmt="%.3f %.3f %.3f %d %d %d")
    files = [
        root / f"Area_1/office_{room}/Annotations/{name}_1.txt"
        for room in range(ROOM_COUNT)
        for name in CLASS_NAMES[:OBJECT_COUNT]
    ]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.getvalue())
    return files
