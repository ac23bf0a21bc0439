"""Label files, result files and 2D detections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.kitti.text import parse_numbers, read_fields

CLASSES = ("Car", "Pedestrian", "Cyclist")  # detected and evaluated, in one-hot order
TYPES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc")
DONT_CARE = "DontCare"
NO_ALPHA = -10.0
NO_BOX = (-1.0, -1.0, -1.0, -1000.0, -1000.0, -1000.0, -10.0)
COLUMN_COUNT = 15

_CANONICAL_TYPES = {name.lower(): name for name in (*TYPES, DONT_CARE)}
LIST_CLASSES = {1: "Pedestrian", 2: "Car", 3: "Cyclist"}
_LABEL_FIELDS = "type, truncation, occlusion, alpha, left, top, right, bottom, h, w, l, x, y, z, ry"


# Not frozen, since `Trainer.predict` rejects frozen dataclasses.
@dataclass
class Objects:
    """The lines of label or result files, in file order. Labels have a score of 1."""

    types: np.ndarray  # (N,) str, in KITTI's spelling where it has one
    values: np.ndarray  # (N, 15) float64: a result line's numbers

    @classmethod
    def from_rows(cls, types: Sequence[str] = (), rows: Sequence[list[float]] = ()) -> "Objects":
        """N objects from their type names and their rows of 15 values. By default none."""
        return cls(np.array(types, dtype=str), np.array(rows, np.float64).reshape(-1, COLUMN_COUNT))

    @classmethod
    def from_columns(
        cls,
        types: Sequence[str] | np.ndarray,
        *,
        box2d: np.ndarray,
        box: np.ndarray | Sequence[float] = NO_BOX,
        alpha: np.ndarray | float = NO_ALPHA,
        score: np.ndarray | float = 1.0,
        truncation: np.ndarray | float = -1.0,
        occlusion: np.ndarray | float = -1.0,
    ) -> "Objects":
        """N objects from (N, 4) `box2d`, (N, 7) `box`, and (N,) or scalar values."""
        objects = cls(np.array(types, dtype=str), np.empty((len(types), COLUMN_COUNT)))
        objects.truncation[:], objects.occlusion[:], objects.alpha[:] = truncation, occlusion, alpha
        objects.box2d[:], objects.box[:], objects.score[:] = box2d, box, score
        return objects

    @classmethod
    def join(cls, parts: Sequence["Objects"]) -> "Objects":
        parts = [cls.from_rows(), *parts]
        return cls(
            np.concatenate([part.types for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.types)

    def select(self, indices: np.ndarray | slice) -> "Objects":
        return Objects(self.types[indices], self.values[indices])

    @property
    def truncation(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def occlusion(self) -> np.ndarray:
        return self.values[:, 1]

    @property
    def alpha(self) -> np.ndarray:
        return self.values[:, 2]

    @property
    def box2d(self) -> np.ndarray:
        """(N, 4): left, top, right, bottom."""
        return self.values[:, 3:7]

    @property
    def box(self) -> np.ndarray:
        """(N, 7): h, w, l, then x, y, z of the bottom face's middle, then ry."""
        return self.values[:, 7:14]

    @property
    def score(self) -> np.ndarray:
        return self.values[:, 14]

    @property
    def pixel_height(self) -> np.ndarray:
        return self.box2d[:, 3] - self.box2d[:, 1]


def read_labels(path: Path) -> Objects:
    """The objects in a label file, which has 15 fields on each line."""
    return _read_objects(path, scored=False)


def read_results(path: Path) -> Objects:
    """The objects in a result file, which has a score as its 16th field."""
    return _read_objects(path, scored=True)


def _read_objects(path: Path, scored: bool) -> Objects:
    field_count = 16 if scored else 15
    types, rows = [], []
    for location, fields in read_fields(path):
        if len(fields) != field_count:
            raise InputError(
                f"{location}: expected {field_count} fields separated by spaces "
                f"({_LABEL_FIELDS}{', score' if scored else ''}), got {len(fields)}"
            )
        if not fields[0][0].isalpha():
            raise InputError(f"{location}: expected a type such as Car, got {fields[0]!r}")
        numbers = parse_numbers(fields[1:], location)
        types.append(_CANONICAL_TYPES.get(fields[0].lower(), fields[0]))
        rows.append(numbers if scored else [*numbers, 1.0])
    return Objects.from_rows(types, rows)


def read_detection_list(path: Path) -> dict[str, Objects]:
    """A Frustum PointNets list of 2D detections, by frame."""
    frames: dict[str, list[tuple[str, list[float]]]] = defaultdict(list)
    for location, fields in read_fields(path):
        image = PureWindowsPath(" ".join(fields[:-6]))  # takes either kind of slash
        if len(fields) != 7 and image.suffix.lower() not in (".png", ".jpg"):
            raise InputError(
                f"{location}: expected 7 fields separated by spaces "
                f"(image, class, score, left, top, right, bottom), got {len(fields)}"
            )
        code, score, left, top, right, bottom = parse_numbers(fields[-6:], location)
        if code not in LIST_CLASSES:
            raise InputError(
                f"{location}: expected class 1 (Pedestrian), 2 (Car) or 3 (Cyclist), got {code:g}"
            )
        if right < left or bottom < top:
            raise InputError(
                f"{location}: expected left, top, right, bottom, got {' '.join(fields[-4:])}"
            )
        row = [-1, -1, NO_ALPHA, left, top, right, bottom, *NO_BOX, score]
        frames[image.stem].append((LIST_CLASSES[int(code)], row))
    return {frame: Objects.from_rows(*zip(*lines, strict=True)) for frame, lines in frames.items()}


def format_objects(objects: Objects, *, scored: bool) -> str:
    """The text of a result file, or without scores of a label file."""
    lines = []
    for name, (truncation, occlusion, *geometry, score) in zip(
        objects.types, objects.values.tolist(), strict=True
    ):
        fields = [name, f"{truncation:g}", f"{occlusion:g}", *(f"{m:.6f}" for m in geometry)]
        # A score keeps every digit: rounding makes ties, which change AP.
        lines.append(" ".join([*fields, repr(score)] if scored else fields) + "\n")
    return "".join(lines)
