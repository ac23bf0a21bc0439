"""ShapeNetPart (Yi et al. 2016), from its HDF5 release or either text release."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from octant_cnn.data.download import DownloadSpec, find_or_download
from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.data.releases import describe_release
from octant_cnn.data.shape_datamodule import PartDataModule
from octant_cnn.data.shapenetpart_classes import CATEGORY_NAMES, CATEGORY_PARTS, PART_NAMES, SYNSETS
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
from octant_cnn.io.table import locate_row, read_table
from octant_cnn.io.text import read_lines, read_text

HDF5, NORMALS, PTS = "HDF5", "text with normals", ".pts and .seg"
SPLITS = ("train", "val", "test")
OFFICIAL_COUNTS = [12137, 1870, 2874]
_ARCHIVE = "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip"
DOWNLOAD_SPEC = DownloadSpec(
    name="ShapeNetPart",
    # The text releases come first: HDF5 keeps only 2048 of a shape's points.
    markers={
        NORMALS: [f"{synset}/*.txt" for synset in SYNSETS],
        PTS: [f"{synset}/points/*.pts" for synset in SYNSETS],
        HDF5: ["*_hdf5_file_list.txt"],
    },
    # The authors' download has the raw PartAnnotation/, with .pts files, beside hdf5_data/.
    required_paths=dict.fromkeys((NORMALS, PTS), "train_test_split"),
    expected=(
        "  train_test_split/shuffled_{train,val,test}_file_list.json with <synset>/*.txt,\n"
        "    or with <synset>/points/*.pts and <synset>/points_label/*.seg; or\n"
        "  all_object_categories.txt, {train,val,test}_hdf5_file_list.txt and ply_data_*.h5"
    ),
    archive=_ARCHIVE,
    mirrors=(
        f"https://huggingface.co/datasets/cminst/ShapeNet/resolve/main/{_ARCHIVE}",
        f"https://shapenet.cs.stanford.edu/media/{_ARCHIVE}",
    ),
    sha256="0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
)

ShapeFiles = tuple[int, list[Path]]  # a shape's category and files
Shape = tuple[np.ndarray, int, np.ndarray]  # (N, 3) points, category, (N,) parts


@dataclass(frozen=True, kw_only=True)
class ShapeNetPartDataset(ShapeDataset):
    validation: Shapes
    train_and_validation: Shapes  # a view of both


class ShapeNetPartDataModule(PartDataModule):
    """Shapes of 16 categories, with 50 parts.

    Args:
        root: A release's directory, or its parent; by default `$OCTANT_DATA/shapenetpart`. If it is
            missing or empty, the text release with normals is downloaded into it.
        train_on_val: Whether the release's validation shapes are trained on, or left unused.
        normals: Whether the network also gets the normals, which one text release has.
        **options: Those of `PointCloudDataModule`.
    """

    @validate_arguments
    def __init__(
        self,
        root: AbsolutePath | None = None,
        *,
        train_on_val: bool = True,
        normals: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.root, self.train_on_val = resolve_root(root, "shapenetpart"), train_on_val
        self.normals = normals

    def read(self) -> ShapeDataset:
        dataset = select_normals(load_shapenetpart(self.root), self.normals, NORMALS)
        if self.train_on_val:
            return replace(dataset, train=dataset.train_and_validation)
        return replace(dataset, description=f"{dataset.description}; val is not trained on")

    def compute_fingerprint(self, dataset: ShapeDataset) -> str:
        """Of the whole release, whatever `train_on_val` is."""
        assert isinstance(dataset, ShapeNetPartDataset)
        return super().compute_fingerprint(replace(dataset, train=dataset.train_and_validation))


def load_shapenetpart(root: Path) -> ShapeNetPartDataset:
    """Read the release in `root` or in a directory there, downloading one if there is none."""
    release, directory = find_or_download(root, DOWNLOAD_SPEC)
    if release == HDF5:
        shapes, splits = _read_hdf5(directory)
    elif release == NORMALS:
        shapes, splits = _read_text(directory, ["{}.txt"], _read_normals_shape)
    else:
        shapes, splits = _read_text(
            directory, ["points/{}.pts", "points_label/{}.seg"], _read_pts_shape
        )
    official = [len(splits[split]) for split in SPLITS] == OFFICIAL_COUNTS
    return ShapeNetPartDataset(
        describe_release(DOWNLOAD_SPEC.name, release, describe_shape_counts(splits), official),
        splits["train"],
        splits["test"],
        list(CATEGORY_NAMES),
        validation=splits["val"],
        train_and_validation=shapes.view_range(0, len(splits["train"]) + len(splits["val"])),
        part_names=list(PART_NAMES),
        category_parts=[list(parts) for parts in CATEGORY_PARTS],
    )


def _get_category_index(synset: str, path: Path) -> int:
    if synset not in SYNSETS:
        raise InputError(f"{path}: '{synset}' is not one of the 16 synsets of ShapeNetPart")
    return SYNSETS.index(synset)


def _convert_shape(
    xyz: np.ndarray,
    category: int,
    labels: np.ndarray,
    locate: Callable[[int], str],
    first_label: int | None = None,
) -> Shape:
    """Check and convert a shape as stored. `locate` describes a point's position in its file.

    `labels` are numbered across all categories, or else within this one from `first_label`.
    """
    parts = CATEGORY_PARTS[category]
    first = parts.start if first_label is None else first_label
    is_valid = (labels >= first) & (labels < first + len(parts)) & (labels == np.floor(labels))
    if not is_valid.all():
        point = int(is_valid.argmin())
        raise InputError(
            f"{locate(point)}: part {labels[point]:g} is out of range for "
            f"{CATEGORY_NAMES[category]}; expected {first} to {first + len(parts) - 1}"
        )
    global_labels = (labels - first + parts.start).astype(np.uint8)
    return convert_y_up_shape(xyz), category, global_labels


def _join_shapes(shapes: Iterable[Shape]) -> Shapes:
    clouds, categories, parts = zip(*shapes, strict=True)
    return Shapes.join(clouds, categories, parts)


def _read_hdf5(directory: Path) -> tuple[Shapes, dict[str, Shapes]]:
    names_file = directory / "all_object_categories.txt"
    categories = [
        _get_category_index(line.split()[-1], names_file) for line in read_lines(names_file)
    ]
    listings = {split: directory / f"{split}_hdf5_file_list.txt" for split in SPLITS}
    files = {split: read_file_list(listing) for split, listing in listings.items()}

    def convert(split: str) -> Shapes:
        return _join_shapes(s for path in files[split] for s in _read_hdf5_file(path, categories))

    sources = [names_file, *listings.values(), *chain(*files.values())]
    return get_or_build_shapes("shapenetpart", directory, sources, SPLITS, convert)


def _read_hdf5_file(path: Path, categories: list[int]) -> Iterable[Shape]:
    clouds = read_clouds(path, channel_count=3)
    labels = read_labels(path, "label", clouds.shape[:1], len(categories))
    parts = read_labels(path, "pid", clouds.shape[:2], len(PART_NAMES))

    def convert(cloud: int) -> Shape:
        category = categories[labels[cloud]]
        return _convert_shape(
            clouds[cloud], category, parts[cloud], lambda _: f"{path}, cloud {cloud}"
        )

    return map(convert, range(len(clouds)))


def _read_text(
    directory: Path, patterns: list[str], read: Callable[[ShapeFiles], Shape]
) -> tuple[Shapes, dict[str, Shapes]]:
    """`patterns` make the files of a shape from its id, within its category's directory."""
    listings = {s: directory / "train_test_split" / f"shuffled_{s}_file_list.json" for s in SPLITS}
    # An id is unique only within its category.
    shapes = {
        split: [
            (
                _get_category_index(synset, listing),
                [directory / synset / p.format(name) for p in patterns],
            )
            for synset, name in _read_split(listing)
        ]
        for split, listing in listings.items()
    }

    def convert(split: str) -> Shapes:
        return _join_shapes(
            map_in_parallel(read, shapes[split], f"Converting ShapeNetPart {split}")
        )

    files = [path for shape_files in shapes.values() for _, paths in shape_files for path in paths]
    return get_or_build_shapes(
        "shapenetpart", directory, [*listings.values(), *files], SPLITS, convert
    )


def _read_split(listing: Path) -> list[list[str]]:
    """The synset and id of each shape."""
    try:
        entries = json.loads(read_text(listing))
    except json.JSONDecodeError as error:
        raise InputError(f"{listing}: is truncated or not JSON ({error})") from error
    if not (isinstance(entries, list) and entries and all("/" in str(e) for e in entries)):
        raise InputError(f'{listing}: expected a list of "shape_data/<synset>/<id>", at least one')
    return [str(entry).split("/")[-2:] for entry in entries]


def _read_normals_shape(shape_files: ShapeFiles) -> Shape:
    category, (path,) = shape_files
    table = read_table(path, column_count=7)
    return _convert_shape(table[:, :6], category, table[:, 6], partial(locate_row, path))


def _read_pts_shape(shape_files: ShapeFiles) -> Shape:
    category, (points_file, labels_file) = shape_files
    xyz, labels = (
        read_table(points_file, column_count=3),
        read_table(labels_file, column_count=1)[:, 0],
    )
    if len(xyz) != len(labels):
        raise InputError(
            f"{labels_file}: has {len(labels)} labels for the {len(xyz)} points of {points_file}"
        )
    return _convert_shape(xyz, category, labels, partial(locate_row, labels_file), first_label=1)
