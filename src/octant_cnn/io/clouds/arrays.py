"""Find the points and their channels among the arrays of an NPY, NPZ or HDF5 file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.columns import infer_column_names
from octant_cnn.io.clouds.label_fields import LabelFields, convert_fields
from octant_cnn.io.clouds.names import AXES, COLORS, NORMALS, canonicalize_name
from octant_cnn.io.clouds.source import Fields, ReadOptions, list_array_fields, list_record_fields

POINT_ARRAYS = ("xyz", "points", "coords", "coord", "pos", "positions", "vertices", "data", "x")
_VECTOR_CHANNELS = {"rgb": COLORS, "color": COLORS, "colour": COLORS, "normal": NORMALS}
_PER_POINT_ARRAYS = {
    "label",
    "classification",
    "intensity",
    *_VECTOR_CHANNELS,
    *COLORS,
    *NORMALS,
    *AXES,
}


def find_fields(
    path: Path, arrays: Mapping[str, np.ndarray], options: ReadOptions
) -> tuple[Fields, list[str]]:
    """The fields of the point array and of all arrays of its length, and notes on ambiguities."""
    point_array_name = _find_point_array_name(path, arrays)
    points = arrays[point_array_name]
    if points.ndim == 3 and len(points) == 1:
        arrays = {name: v[0] if v.shape[:1] == (1,) else v for name, v in arrays.items()}
        points = arrays[point_array_name]
    notes: list[str] = []
    if points.ndim == 1 and (points.dtype.names or canonicalize_name(point_array_name) == "x"):
        fields = _list_named_fields(point_array_name, points)
    elif points.ndim == 2 and points.dtype.kind in "iuf":
        check_point_axis(path, points.shape)
        # Bare coordinates need no names, so `columns` may be meant for other files.
        if points.shape[1] == len(AXES) and len(arrays) > 1:
            options = replace(options, columns=None)
        if any(
            canonicalize_name(n) == "label" and v.shape[:1] == points.shape[:1]
            for n, v in arrays.items()
        ):
            options = replace(options, has_label_file=True)
        names, notes = infer_column_names(path, list(points.T), options)
        fields = list(zip(names, points.T, strict=True))
    else:
        raise InputError(
            f"{path}: '{point_array_name}' has shape {points.shape} and type {points.dtype}; "
            "expected one cloud, as numbers of shape (points, columns)"
        )
    _check_lengths(path, arrays, len(points))
    other_fields = [
        field
        for name, values in arrays.items()
        if name != point_array_name and values.shape[:1] == (len(points),)
        for field in _list_named_fields(name, values)
    ]
    # An array named `label` takes precedence over a column inferred to be the label.
    other_names = {canonicalize_name(name) for name, _ in other_fields} - set(AXES)
    fields = [
        (f"original_{name}" if name in other_names else name, values) for name, values in fields
    ]
    return fields + other_fields, notes


def check_point_axis(path: Path, shape: tuple[int, ...]) -> None:
    """Reject an array whose last two axes are (columns, points)."""
    if 0 < shape[-2] < 10 and shape[-1] > 100:
        raise InputError(f"{path}: has shape {shape}; transpose it to (points, columns)")


def convert_to_arrays(cloud: Cloud, label_fields: LabelFields) -> dict[str, np.ndarray]:
    """`xyz` (N, 3), and an (N,) array for each channel."""
    fields = convert_fields(cloud, label_fields)
    return {"xyz": np.stack([fields.pop(axis) for axis in AXES], axis=1), **fields}


def _check_lengths(path: Path, arrays: Mapping[str, np.ndarray], point_count: int) -> None:
    """Reject an array of per-point values that has another length than the points."""
    for name, values in arrays.items():
        kind = canonicalize_name(name).removesuffix("s")
        is_per_point = kind in _PER_POINT_ARRAYS and values.dtype.kind in "biuf"
        # One row describes the whole shape, and (3,) is one colour or direction.
        is_constant = values.shape[:1] in ((), (1,)) or (
            kind in _VECTOR_CHANNELS and values.shape == (3,)
        )
        if is_per_point and not is_constant and len(values) != point_count:
            noun = "labels" if kind == "label" else "rows"
            raise InputError(
                f"{path}: has {point_count:,} points, but {len(values):,} {noun} in '{name}'"
            )


def _find_point_array_name(path: Path, arrays: Mapping[str, np.ndarray]) -> str:
    by_name = {canonicalize_name(name): name for name in arrays}
    known_names = [by_name[name] for name in POINT_ARRAYS if name in by_name]
    table_names = [name for name, values in arrays.items() if values.ndim > 1 or values.dtype.names]
    if known_names or len(table_names) == 1 or len(arrays) == 1:
        return (known_names or table_names or list(arrays))[0]
    raise InputError(
        f"{path}: expected the points in an array called {', '.join(POINT_ARRAYS[:-1])}, "
        f"or in x, y and z; it has {', '.join(arrays) or 'no arrays'}"
    )


def _list_named_fields(name: str, values: np.ndarray) -> Fields:
    if values.dtype.names:
        return list_record_fields(values)
    component_names = _VECTOR_CHANNELS.get(canonicalize_name(name).removesuffix("s"))
    if component_names and values.shape[1:] == (3,):
        return list(zip(component_names, values.T, strict=True))
    return list_array_fields(name, values)
