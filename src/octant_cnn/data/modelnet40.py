"""ModelNet40 (Wu et al. 2015), from its HDF5, resampled text or OFF release."""

import statistics
import zlib
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from octant_cnn.data.download import DownloadSpec, find_or_download
from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.data.releases import describe_release, glob_visible
from octant_cnn.data.shape_datamodule import ShapeDataModule
from octant_cnn.data.shapes import (
    ShapeDataset,
    Shapes,
    convert_y_up_shape,
    describe_shape_counts,
    get_or_build_shapes,
    select_normals,
)
from octant_cnn.errors import InputError
from octant_cnn.io.hdf5 import read_clouds, read_file_list, read_labels
from octant_cnn.io.mesh import sample_off
from octant_cnn.io.table import read_table
from octant_cnn.io.text import read_lines
from octant_cnn.preprocessing.normalization import to_unit_sphere, y_up_to_z_up

HDF5, RESAMPLED, OFF = "HDF5", "resampled text", "OFF"
SPLITS = ("train", "test")
POINT_COUNT = 2048  # kept of each text file, and sampled from each mesh
OFFICIAL_CONTENTS = {
    HDF5: "40 classes, 9840 train, 2468 test shapes of 2048 points",
    RESAMPLED: "40 classes, 9843 train, 2468 test shapes of 2048 points",
    OFF: "40 classes, 9843 train, 2468 test shapes of 2048 points",
}
DOWNLOAD_SPEC = DownloadSpec(
    name="ModelNet40",
    markers={
        HDF5: ["train_files.txt", "test_files.txt"],
        RESAMPLED: ["modelnet40_*.txt"],
        OFF: ["*/train/*.off", "*/test/*.off"],
    },
    expected=(
        "  shape_names.txt, train_files.txt, test_files.txt and ply_data_*.h5; or\n"
        "  modelnet40_{shape_names,train,test}.txt and <class>/<class>_0001.txt; or\n"
        "  <class>/{train,test}/*.off"
    ),
    archive="modelnet40_ply_hdf5_2048.zip",
    mirrors=(
        "https://huggingface.co/datasets/Msun/modelnet40/resolve/main/modelnet40_ply_hdf5_2048.zip",
        "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip",
    ),
    sha256="f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7",
)

NamesAndSplits = tuple[list[str], dict[str, Shapes]]


class ModelNet40DataModule(ShapeDataModule):
    """Shapes of 40 classes.

    Args:
        root: A release's directory, or its parent; by default `$OCTANT_DATA/modelnet40`. If it is
            missing or empty, the HDF5 release is downloaded into it.
        normals: Whether the network also gets the normals, which the resampled text release has.
        **options: Those of `PointCloudDataModule`.
    """

    @validate_arguments
    def __init__(
        self, root: AbsolutePath | None = None, *, normals: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.root, self.normals = resolve_root(root, "modelnet40"), normals

    def read(self) -> ShapeDataset:
        return select_normals(load_modelnet40(self.root), self.normals, RESAMPLED)


def load_modelnet40(root: Path) -> ShapeDataset:
    """Read the release in `root` or in a directory there, downloading one if there is none."""
    release, directory = find_or_download(root, DOWNLOAD_SPEC)
    names, splits = {HDF5: _read_hdf5, RESAMPLED: _read_resampled, OFF: _read_off}[release](
        directory
    )
    contents = f"{len(names)} classes, {describe_shape_counts(splits)}"
    description = describe_release(
        DOWNLOAD_SPEC.name, release, contents, contents == OFFICIAL_CONTENTS[release]
    )
    return ShapeDataset(description, splits["train"], splits["test"], names)


def _read_hdf5(directory: Path) -> NamesAndSplits:
    names = read_lines(directory / "shape_names.txt")
    files = {split: read_file_list(directory / f"{split}_files.txt") for split in SPLITS}

    def convert(split: str) -> Shapes:
        clouds: list[np.ndarray] = []
        labels = []
        for path in files[split]:
            xyz = y_up_to_z_up(read_clouds(path, channel_count=3))
            labels.append(read_labels(path, "label", xyz.shape[:1], len(names)))
            clouds.extend(map(to_unit_sphere, xyz))
        return Shapes.join(clouds, np.concatenate(labels))

    sources = [
        *directory.glob("*_files.txt"),
        directory / "shape_names.txt",
        *chain(*files.values()),
    ]
    return names, get_or_build_shapes("modelnet40", directory, sources, SPLITS, convert)[1]


def _read_resampled(directory: Path) -> NamesAndSplits:
    names_file = directory / "modelnet40_shape_names.txt"
    names = read_lines(names_file)
    listings = {split: directory / f"modelnet40_{split}.txt" for split in SPLITS}
    files: dict[str, list[Path]] = {split: [] for split in SPLITS}
    for split, listing in listings.items():
        for shape in read_lines(listing):
            name = shape.rpartition("_")[0]
            if name not in names:
                raise InputError(f"{listing}: the class of '{shape}' is not in {names_file.name}")
            files[split].append(directory / name / f"{shape}.txt")

    def convert(split: str) -> Shapes:
        paths = files[split]
        results = map_in_parallel(_read_resampled_shape, paths, f"Converting ModelNet40 {split}")
        clouds, lengths = zip(*results, strict=True)
        # All files of the release are equally long, so truncation at a line end is detected too.
        expected_length = statistics.median_high(lengths)
        if min(lengths) < expected_length:
            raise InputError(
                f"{paths[np.argmin(lengths)]}: is truncated, with {min(lengths)} points "
                f"where most shapes have {expected_length}"
            )
        return Shapes.join(clouds, [names.index(path.parent.name) for path in paths])

    sources = [names_file, *listings.values(), *files["train"], *files["test"]]
    return names, get_or_build_shapes("modelnet40", directory, sources, SPLITS, convert)[1]


def _read_resampled_shape(path: Path) -> tuple[np.ndarray, int]:
    table = read_table(path, column_count=6)
    return convert_y_up_shape(table[:POINT_COUNT]), len(table)


def _read_off(directory: Path) -> NamesAndSplits:
    files = {split: sorted(glob_visible(directory, f"*/{split}/*.off")) for split in SPLITS}
    for split in SPLITS:
        if not files[split]:
            raise InputError(f"{directory}: has no meshes in <class>/{split}/*.off")
    sources = files["train"] + files["test"]
    names = sorted({path.parts[-3] for path in sources})

    def convert(split: str) -> Shapes:
        paths = files[split]
        clouds = map_in_parallel(
            _sample_mesh, paths, f"Sampling ModelNet40 {split}", holds_gil=True
        )
        return Shapes.join(list(clouds), [names.index(path.parts[-3]) for path in paths])

    return names, get_or_build_shapes("modelnet40", directory, sources, SPLITS, convert)[1]


def _sample_mesh(path: Path) -> np.ndarray:
    # Seeded by name, so that a shape's points depend on no other file.
    return to_unit_sphere(sample_off(path, POINT_COUNT, seed=zlib.crc32(path.stem.encode())))
