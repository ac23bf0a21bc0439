"""Reading each scan format, and writing it back with labels, on generated terrain and spheres.

CSV stands for all delimited text, which shares one parser.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmarks.harness import Row, measure_seconds
from octant_cnn.io.clouds import get_labelled_suffix, read_cloud, write_labelled

BINARY_SIZES, TEXT_SIZES = (1_000_000, 10_000_000), (100_000, 1_000_000)
SIZES = dict.fromkeys((".laz", ".las", ".ply", ".pcd", ".npy", ".npz", ".h5", ".bin"), BINARY_SIZES)
SIZES[".csv"] = TEXT_SIZES
MESHES, SUBDIVISIONS = (".off", ".obj", ".stl"), (4, 7)
_FIELDS = [(axis, "f8") for axis in "xyz"] + [("intensity", "u2"), ("classification", "u1")]
_FIELDS += [(color, "u1") for color in ("red", "green", "blue")]


def measure() -> Iterator[Row]:
    """Files are read from the page cache."""
    for suffix, sizes in SIZES.items():
        _time_format(suffix, 1000)  # imports the format's library
        for point_count in sizes:
            description = f"{suffix[1:].upper()}, {point_count / 1e6:g} M points"
            read_seconds, write_seconds = _time_format(suffix, point_count)
            yield f"read {description}", read_seconds, "s"
            yield f"write labelled {description}", write_seconds, "s"
    yield from _measure_meshes()


def _measure_meshes() -> Iterator[Row]:
    import trimesh

    spheres = [trimesh.creation.icosphere(subdivisions) for subdivisions in SUBDIVISIONS]
    with tempfile.TemporaryDirectory() as directory:
        for suffix in MESHES:
            for sphere in spheres:
                sphere.export(path := Path(directory, f"sphere{suffix}"))
                seconds = min(measure_seconds(partial(read_cloud, path)) for _ in range(2))
                description = f"{suffix[1:].upper()}, {len(sphere.faces):,} faces"
                yield f"read and sample {description}", seconds, "s"


def _time_format(suffix: str, point_count: int) -> tuple[float, float]:
    rng = np.random.default_rng(1)
    label, confidence = rng.integers(0, 5, point_count), rng.random(point_count, np.float32)
    with tempfile.TemporaryDirectory() as directory:
        path = write_terrain(Path(directory) / f"scan{suffix}", point_count)
        start = time.perf_counter()
        cloud = read_cloud(path)
        read_end = time.perf_counter()
        write_labelled(cloud, path.with_name(f"out{get_labelled_suffix(path)}"), label, confidence)
        return read_end - start, time.perf_counter() - read_end


def write_terrain(path: Path, point_count: int) -> Path:
    """Scan lines over rolling ground in map coordinates, with colour, intensity and a class."""
    rng = np.random.default_rng(0)
    records = np.empty(point_count, _FIELDS)
    line, step = np.divmod(np.arange(point_count), int(point_count**0.5))
    records["x"] = np.round(500_000 + 0.3 * step + rng.normal(0, 0.05, point_count), 3)
    records["y"] = np.round(5_400_000 + 0.3 * line + rng.normal(0, 0.05, point_count), 3)
    records["z"] = np.round(5 * np.sin(step / 99) + rng.exponential(0.5, point_count), 3)
    for name, _ in _FIELDS[3:]:
        records[name] = rng.integers(0, 6 if name == "classification" else 256, point_count)
    if path.suffix == ".bin":
        np.stack([records[name] for name, _ in _FIELDS[:4]], axis=1).astype("<f4").tofile(path)
        return path
    seed = path.with_name("seed.npy")
    np.save(seed, records)
    write_labelled(
        read_cloud(seed), path, np.zeros(point_count, np.int32), np.zeros(point_count, np.float32)
    )
    seed.unlink()
    return path
