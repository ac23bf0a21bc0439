"""The `label` and `confidence` fields, and how they are merged with the fields of a file."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.names import AXES, COLORS, make_unique_name
from octant_cnn.io.clouds.source import CloudSource, are_integers

CHUNK_ROW_COUNT = 500_000


@dataclass(frozen=True)
class LabelFields:
    """The per-point values that `write_labelled` adds to a file."""

    label: np.ndarray  # (N,) int32
    confidence: np.ndarray  # (N,) float32
    las_classification: bool
    label_names: Mapping[int, str] | None = None  # for formats that can hold strings
    height_above_ground: np.ndarray | None = None  # (N,) float32

    @property
    def names(self) -> tuple[str, ...]:
        return (
            "label",
            "confidence",
            *["height_above_ground"] * (self.height_above_ground is not None),
        )

    @property
    def fields(self) -> dict[str, np.ndarray]:
        label = self.label
        if self.label_names is not None:
            codes, indices = np.unique(label, return_inverse=True)
            label = np.array([self.label_names.get(code, "") for code in codes.tolist()])[indices]
        values = [label, self.confidence]
        values += [] if self.height_above_ground is None else [self.height_above_ground]
        return dict(zip(self.names, values, strict=True))


def get_displaced_name(source: CloudSource, name: str) -> str:
    """The new name of an existing field whose canonical name an added field takes."""
    return make_unique_name(f"original_{name}", {*source.fields, *source.unreadable_reasons})


def get_field_renames(source: CloudSource, label_fields: LabelFields) -> dict[str, str]:
    """Maps the stored names of the fields that `label_fields` displaces to their new names."""
    # The name can also collide with a field that is no channel, such as a per-shape `label`.
    return {
        source.stored_names.get(n, n): get_displaced_name(source, n) for n in label_fields.names
    }


def extend_fields(
    source: CloudSource, records: np.ndarray, label_fields: LabelFields
) -> dict[str, np.ndarray]:
    """All fields of the file's structured array `records`, followed by `label_fields`."""
    new_names = get_field_renames(source, label_fields)
    existing = {new_names.get(name, name): records[name] for name in records.dtype.names or ()}
    return existing | label_fields.fields


def convert_fields(cloud: Cloud, label_fields: LabelFields) -> dict[str, np.ndarray]:
    """The fields to write to another format: the stored values, under canonical names."""
    fields = {}
    for name in (*AXES, *cloud.channel_names):
        values = cloud.source.get_values(name)
        if values.dtype.kind == "b" or (name in COLORS and _colors_fit_uint8(cloud, values)):
            values = values.astype(np.uint8)
        elif values.dtype == np.float16:
            values = values.astype(np.float32)
        key = get_displaced_name(cloud.source, name) if name in label_fields.names else name
        fields[key] = values.astype(values.dtype.newbyteorder("="), copy=False)
    return fields | label_fields.fields


def _colors_fit_uint8(cloud: Cloud, colors: np.ndarray) -> bool:
    return cloud.color_range == 255 and are_integers(colors, 0, 255)


def pack_records(fields: Mapping[str, np.ndarray], rows: slice = slice(None)) -> np.ndarray:
    """The `rows` of (N, ...) arrays as one packed structured array."""
    parts = {name: values[rows] for name, values in fields.items()}
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in parts.items()]
    records = np.empty(len(next(iter(parts.values()))), dtype)
    for name, values in parts.items():
        records[name] = values
    return records


def iterate_chunks(row_count: int, max_row_count: int = sys.maxsize) -> Iterator[slice]:
    """Slices of at most `max_row_count` rows, so that writing needs no second copy of a scan."""
    chunk_size = min(max_row_count, CHUNK_ROW_COUNT)
    return (slice(start, start + chunk_size) for start in range(0, row_count, chunk_size))
