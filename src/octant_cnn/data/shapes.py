"""Single objects, as the classification and part datasets hold them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.names import NORMALS
from octant_cnn.preprocessing.normalization import y_up_to_z_up
from octant_cnn.preprocessing.shapes import normalize_shape


@dataclass(frozen=True)
class Shapes:
    """Clouds of any sizes, z-up and in the unit sphere, concatenated."""

    xyz: np.ndarray  # (P, 3) float32
    starts: np.ndarray  # (S + 1,) int64: shape s has the points starts[s] to starts[s + 1]
    category: np.ndarray  # (S,) int64
    parts: np.ndarray | None = None  # (P,) uint8, numbered across all categories
    features: np.ndarray | None = None  # (P, channels) float32

    @classmethod
    def from_clouds(
        cls,
        clouds: Iterable[ArrayLike],
        category: ArrayLike,
        parts: Iterable[ArrayLike] | None = None,
    ) -> "Shapes":
        """Check z-up clouds, and scale each into the unit sphere, as prediction does.

        Args:
            clouds: S arrays of (N, 3), or (N, 3 + C) with the dataset's `channels`. Their sizes may
                differ, and their rows should be shuffled.
            category: (S,) indices into the dataset's `category_names`.
            parts: For part segmentation, S arrays of (N,) indices into its `part_names`.
        """
        arrays, category = [np.asarray(cloud) for cloud in clouds], np.ravel(category)
        if not len(arrays) == len(category) > 0:
            raise InputError(
                f"expected a category for each of at least 1 cloud, got {len(category)} for "
                f"{len(arrays)} clouds"
            )
        labels = None if parts is None else [np.asarray(values) for values in parts]
        for index, xyz in enumerate(arrays):
            width = max([3, *arrays[0].shape[1:2]])
            if xyz.shape[1:] != (width,) or not len(xyz) or not np.isfinite(xyz).all():
                raise InputError(
                    f"cloud {index}: expected finite (N, {width}) points, got {xyz.shape}"
                )
        if labels is not None:
            if [values.shape for values in labels] != [xyz.shape[:1] for xyz in arrays]:
                raise InputError("parts: expected one label for each point of each cloud")
            if not all(0 <= values.min() <= values.max() <= 255 for values in labels):
                raise InputError("parts: expected labels from 0 to 255")
        return cls.join(list(map(normalize_shape, arrays)), category, labels)

    @classmethod
    def join(
        cls,
        clouds: Sequence[np.ndarray],
        category: Sequence[int] | np.ndarray,
        parts: Sequence[np.ndarray] | None = None,
    ) -> "Shapes":
        """As `from_clouds`, for clouds that are already checked and scaled."""
        points = np.concatenate(clouds, dtype=np.float32)
        return cls(
            np.ascontiguousarray(points[:, :3]),
            np.cumsum([0, *map(len, clouds)]),
            np.asarray(category, dtype=np.int64),
            None if parts is None else np.concatenate(parts).astype(np.uint8),
            np.ascontiguousarray(points[:, 3:]) if points.shape[1] > 3 else None,
        )

    def __len__(self) -> int:
        return len(self.category)

    def get_point_slice(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def view_range(self, start: int, stop: int) -> "Shapes":
        """The shapes from index `start` up to `stop`, without a copy of their points."""
        span = slice(self.starts[start], self.starts[stop])
        return Shapes(
            self.xyz[span],
            self.starts[start : stop + 1] - span.start,
            self.category[start:stop],
            None if self.parts is None else self.parts[span],
            None if self.features is None else self.features[span],
        )


@dataclass(frozen=True)
class ShapeDataset:
    """What `ShapeDataModule.read` returns."""

    description: str
    """Names the data beside every metric, and says if it is partial or generated."""
    train: Shapes
    test: Shapes
    category_names: list[str]
    part_names: list[str] = field(default_factory=list)
    category_parts: list[list[int]] = field(default_factory=list)
    """For part segmentation, each category's indices into `part_names`."""
    channels: list[str] = field(default_factory=list)
    """The names of the shapes' features. `normal_x`, `normal_y` and `normal_z` turn with them."""


def convert_y_up_shape(points: np.ndarray) -> np.ndarray:
    """(N, 3) coordinates, or (N, 6) with normals, with z up and in the unit sphere."""
    return normalize_shape(y_up_to_z_up(points.reshape(len(points), -1, 3)).reshape(points.shape))


def select_normals[Dataset: ShapeDataset](dataset: Dataset, normals: bool, release: str) -> Dataset:
    """`dataset` with or without its only features, the normals. `release` is the one with them."""
    if not normals:
        splits = {key: s for key, s in vars(dataset).items() if isinstance(s, Shapes)}
        changes: dict[str, Any] = {key: replace(s, features=None) for key, s in splits.items()}
        return replace(dataset, **changes)
    if dataset.train.features is None:
        raise InputError(f"dataset.normals needs the {release} release, got: {dataset.description}")
    return replace(
        dataset, channels=list(NORMALS), description=f"{dataset.description}; with normals"
    )


def get_or_build_shapes(
    name: str,
    directory: Path,
    sources: Iterable[Path],
    splits: Sequence[str],
    convert: Callable[[str], Shapes],
) -> tuple[Shapes, dict[str, Shapes]]:
    """The cached `convert(split)` of a release: all shapes, and a view for each split."""

    def to_record(shapes: Shapes) -> Record:
        arrays = {"xyz": shapes.xyz, "sizes": np.diff(shapes.starts), "category": shapes.category}
        optional = {"parts": shapes.parts, "features": shapes.features}
        return Record(arrays | {name: a for name, a in optional.items() if a is not None})

    cache = get_or_build_arrays(name, str(directory), sources, map(to_record, map(convert, splits)))
    arrays, bounds = cache.arrays, cache.starts["category"]
    starts = np.concatenate([[0], arrays["sizes"].cumsum()])
    shapes = Shapes(
        arrays["xyz"], starts, arrays["category"], arrays.get("parts"), arrays.get("features")
    )
    return shapes, {s: shapes.view_range(*bounds[i : i + 2]) for i, s in enumerate(splits)}


def describe_shape_counts(splits: Mapping[str, Shapes]) -> str:
    """Such as "9840 train, 2468 test shapes of 2048 points"."""
    sizes = np.concatenate([np.diff(shapes.starts) for shapes in splits.values()])
    present = [split for split in ("train", "val", "test") if split in splits]
    counts = ", ".join(f"{len(splits[split])} {split}" for split in present)
    return f"{counts} shapes of {' to '.join(map(str, sorted({sizes.min(), sizes.max()})))} points"
