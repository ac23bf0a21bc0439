"""The result of a format's reader: a file's fields with their stored values."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.frame import Units, parse_column_unit
from octant_cnn.io.clouds.names import AXES, canonicalize_names

Fields = list[tuple[str, ArrayLike]]


@dataclass(frozen=True)
class ReadOptions:
    columns: Sequence[str] | None = None
    encoding: str | None = None
    has_label_file: bool = False  # if so, no column is inferred to be the label


class CloudSource:
    """The fields of a file by canonical name. Subclasses keep what is needed to rewrite it."""

    label_field = "label"
    is_mesh = False
    triangles: np.ndarray | None = None  # (F, 3) indices, if the points are a mesh's vertices
    noise_codes: tuple[int, ...] = ()  # the codes in `classification` that mark noise
    units: Units  # as declared by the file
    up: str | None = None  # as defined by the format

    def __init__(self, path: Path, fields: Fields, notes: Iterable[str] = ()) -> None:
        """`fields` pairs each name in the file with (N,) values, or with a lazy view of them."""
        self.path = path
        self.notes = list(notes)
        self.unreadable_reasons: dict[str, str] = {}  # why a field is not a channel
        self.text_fields: dict[str, Callable[[], Iterable[str]]] = {}  # each returns N strings
        names = canonicalize_names(name for name, _ in fields)
        self.stored_names = {name: field[0] for name, field in zip(names, fields, strict=True)}
        self.fields: dict[str, ArrayLike] = {}
        for name, (_, values) in zip(names, fields, strict=True):
            if isinstance(values, np.ndarray) and values.dtype.kind in "SU":
                self.text_fields[name] = partial(_decode_strings, values)
                self.unreadable_reasons[name] = "holds text, expected numbers"
            else:
                self.fields[name] = values
        if not set(AXES) <= set(self.fields):
            raise InputError(f"{path}: needs x, y and z, but has {', '.join(names) or 'no fields'}")
        x_unit, y_unit, z_unit = (parse_column_unit(self.stored_names[axis]) for axis in AXES)
        if x_unit and y_unit and x_unit != y_unit:
            x_name, y_name = self.stored_names["x"], self.stored_names["y"]
            raise InputError(f"{path}: the columns {x_name} and {y_name} have different units")
        self.units = Units(x_unit or y_unit, z_unit)

    def __len__(self) -> int:
        return len(self.fields["x"])  # type: ignore[arg-type]

    def find_noise(self, class_codes: Collection[int]) -> np.ndarray | None:
        """(N,) bool: the points flagged as noise. Codes in `class_codes` are not noise."""
        return None

    def get_values(self, name: str) -> np.ndarray:
        """(N,) stored values of the field with this canonical name."""
        return np.asarray(self.fields[name])


def _decode_strings(values: np.ndarray) -> list[str]:
    is_bytes = values.dtype.kind == "S"
    return (np.strings.decode(values, "utf-8", "backslashreplace") if is_bytes else values).tolist()


def concatenate_scans(scans: Sequence[Mapping[str, np.ndarray]]) -> Fields:
    """The concatenated fields of a file's scans. A field is NaN in the scans that lack it."""
    if len(scans) == 1:
        return list(scans[0].items())
    counts = [len(scan["x"]) for scan in scans]
    fields: Fields = []
    for name in dict.fromkeys(name for scan in scans for name in scan):
        parts = [scan[name] if name in scan else np.full(len(scan["x"]), np.nan) for scan in scans]
        fields.append((name, np.concatenate(parts)))
    return [*fields, ("scan_index", np.repeat(np.arange(len(scans), dtype=np.int32), counts))]


def list_record_fields(records: np.ndarray) -> Fields:
    """The fields of a structured array, as views."""
    names = records.dtype.names or ()
    return [field for name in names for field in list_array_fields(name, records[name])]


def list_array_fields(name: str, values: np.ndarray) -> Fields:
    """A field for each column of an (N,) or (N, K) array of numbers or strings; else none."""
    if values.dtype.kind not in "biufSU" or values.ndim > 2:
        return []
    if values.ndim == 1 or values.shape[1] == 1:
        return [(name, values.reshape(-1))]
    return [(f"{name}_{index}", column) for index, column in enumerate(values.T)]


def are_integers(values: np.ndarray, low: float = -np.inf, high: float = np.inf) -> bool:
    """Whether all values are integers from `low` to `high`, whatever their dtype."""
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        return False
    return not values.size or bool(low <= values.min() and values.max() <= high)
