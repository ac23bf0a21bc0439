"""`samples.npz`: a few test examples, stored in a run directory for its figures."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args
from zipfile import BadZipFile

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_atomically

SAMPLES_FILE = "samples.npz"
MAX_POINTS = 30_000

Kind = Literal["mistake", "parts", "room", "scan", "neighbors"]

# The shape of each array; None is any length, and "N" is the number of points.
_SHAPES: dict[str, tuple[int | str | None, ...]] = {
    "xyz": ("N", 3),
    "truth": ("N",),
    "prediction": ("N",),
    "colors": ("N", 3),
    "true_boxes": (None, 8, 3),
    "predicted_boxes": (None, 8, 3),
    "image": (None, None, 3),
    "true_image_boxes": (None, 8, 2),
    "predicted_image_boxes": (None, 8, 2),
    "octant_neighbors": (None,),
    "nearest_neighbors": (None,),
}
_PER_POINT = [name for name, shape in _SHAPES.items() if shape[0] == "N"]
_POINT_INDICES = ("center", "octant_neighbors", "nearest_neighbors")
_REQUIRED: dict[Kind, tuple[str, ...]] = {
    "parts": ("truth", "prediction"),
    "room": ("truth", "prediction"),
    "neighbors": _POINT_INDICES,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """One cloud. Its `kind` says which figure shows it, and which fields are used.

    - `mistake`: a misclassified shape, with truth and prediction in its title.
    - `parts`, `room`: `truth` and `prediction`, and `colors` if there are any.
    - `scan`: the boxes, and the image with its boxes if there is one.
    - `neighbors`: `center`, `octant_neighbors` and `nearest_neighbors`, as indices into `xyz`.

    A box's corners 0 to 3 go round one face, and corner i + 4 lies opposite corner i.
    """

    kind: Kind
    title: str
    xyz: np.ndarray  # (N, 3), z up
    truth: np.ndarray | None = None  # (N,) indices into the class names; negative if unlabelled
    prediction: np.ndarray | None = None  # (N,)
    colors: np.ndarray | None = None  # (N, 3) from 0 to 255
    true_boxes: np.ndarray | None = None  # (K, 8, 3) in the frame of xyz
    predicted_boxes: np.ndarray | None = None
    image: np.ndarray | None = None  # (H, W, 3) uint8
    true_image_boxes: np.ndarray | None = None  # (K, 8, 2) in pixels
    predicted_image_boxes: np.ndarray | None = None
    center: int | None = None
    octant_neighbors: np.ndarray | None = None  # (8,)
    nearest_neighbors: np.ndarray | None = None  # (8,)

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"expected a kind among {get_args(Kind)}, got {self.kind!r}")
        for name in _REQUIRED.get(self.kind, ()):
            if getattr(self, name) is None:
                raise ValueError(f"a sample of kind {self.kind} needs {name}")
        point_count = len(self.xyz)
        if not point_count or not np.isfinite(self.xyz).all():
            raise ValueError("a sample needs at least one point, and finite coordinates")
        for name, value in self._get_present_fields(*_SHAPES).items():
            expected = tuple(point_count if size == "N" else size for size in _SHAPES[name])
            if value.ndim != len(expected) or any(
                size not in (None, actual)
                for size, actual in zip(expected, value.shape, strict=True)
            ):
                raise ValueError(f"expected {name} of shape {expected}, got {value.shape}")
        for name, index in self._get_present_fields(*_POINT_INDICES).items():
            if not 0 <= np.min(index) <= np.max(index) < point_count:
                raise ValueError(f"{name} is out of range for {point_count} points")

    def _get_present_fields(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def get_label_arrays(self) -> dict[str, np.ndarray]:
        """`truth` and `prediction` by name, without those that are None."""
        return self._get_present_fields("truth", "prediction")

    def select(self, keep: np.ndarray) -> "Sample":
        """Keep the points that the (N,) mask marks, and the center and its neighbours."""
        keep = keep.copy()
        indices = self._get_present_fields(*_POINT_INDICES)
        for index in indices.values():
            keep[index] = True
        new_indices = np.cumsum(keep) - 1
        changes = {
            name: value[keep] for name, value in self._get_present_fields(*_PER_POINT).items()
        }
        return replace(self, **changes, **{name: new_indices[i] for name, i in indices.items()})

    def subsample_points(self, max_points: int) -> "Sample":
        """A deterministic random subset of `max_points` points, plus any neighbours."""
        return self.select(np.random.default_rng(0).permutation(len(self.xyz)) < max_points)

    def _to_arrays(self) -> dict[str, Any]:
        arrays = self._get_present_fields(*(field.name for field in fields(self)))
        # Float32 is too coarse for map coordinates, and a figure does not need the origin.
        origin = self.xyz.min(axis=0).astype(np.float64)
        for name, value in self._get_present_fields("xyz", "true_boxes", "predicted_boxes").items():
            arrays[name] = (value - origin).astype(np.float32)
        for name, value in self._get_present_fields("colors", "image").items():
            arrays[name] = value.clip(0, 255).astype(np.uint8)
        return arrays


@dataclass(frozen=True)
class SampleSet:
    class_names: list[str]
    samples: list[Sample]


def save_samples(
    run_directory: Path, samples: Sequence[Sample], class_names: Sequence[str]
) -> None:
    """Write `samples.npz`. Clouds are subsampled to `MAX_POINTS`, and their minimum becomes 0."""
    arrays: dict[str, Any] = {"class_names": np.array(class_names, dtype=str)}
    for sample_index, sample in enumerate(samples):
        for name, value in sample.subsample_points(MAX_POINTS)._to_arrays().items():
            arrays[f"{sample_index}/{name}"] = value
    with write_atomically(run_directory / SAMPLES_FILE) as partial_path:
        np.savez_compressed(partial_path, **arrays)


def load_samples(run_directory: Path) -> SampleSet:
    """Read `samples.npz`. A corrupt file raises `InputError`."""
    path = run_directory / SAMPLES_FILE
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        class_names = arrays.pop("class_names").tolist()
        arguments: dict[str, dict[str, Any]] = {}
        for key, value in arrays.items():
            sample_index, name = key.split("/")
            arguments.setdefault(sample_index, {})[name] = value if value.ndim else value.item()
        samples = [Sample(**sample_arguments) for sample_arguments in arguments.values()]
        for sample in samples:
            for name, labels in sample.get_label_arrays().items():
                if labels.dtype.kind not in "iu" or labels.max() >= len(class_names):
                    raise ValueError(f"{name} is out of range for {len(class_names)} classes")
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
    return SampleSet(class_names, samples)
