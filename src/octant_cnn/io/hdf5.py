"""HDF5 files of labelled clouds, as PointNet's authors released all three datasets."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.text import read_lines


def read_file_list(listing: Path) -> list[Path]:
    """The files that `listing` names. They are in its directory, whatever path it gives."""
    names = [PurePosixPath(line.replace("\\", "/")).name for line in read_lines(listing)]
    return [listing.with_name(name) for name in names]


def read_stack_shape(path: Path) -> tuple[int, ...] | None:
    """The (S, N, channels) shape of `data`, if the file stacks shapes with a `label` for each."""
    with _open_file(path) as file:
        data, labels = (getattr(file.get(name), "shape", None) or () for name in ("data", "label"))
    return data if len(data) == 3 and math.prod(labels[1:]) == 1 and labels else None


def read_point_arrays(path: Path) -> dict[str, np.ndarray]:
    """`data` and each other (S, N, ...) array of a stack but `label`, as (S * N, ...)."""
    with _open_file(path) as file:
        leading_shape = file["data"].shape[:2]
        return {
            name: np.reshape(item, (math.prod(leading_shape), *item.shape[2:]))
            for name, item in file.items()
            if name != "label" and (getattr(item, "shape", None) or ())[:2] == leading_shape
        }


def read_clouds(path: Path, channel_count: int) -> np.ndarray:
    """The finite (S, N, channel_count) array `data`."""
    clouds = _read_array(path, "data")
    if clouds.ndim != 3 or clouds.shape[2] != channel_count or not clouds.size:
        raise InputError(
            f"{path}: 'data' has shape {clouds.shape}, expected (clouds, points, {channel_count})"
        )
    finite = np.isfinite(clouds).all(axis=(1, 2))
    if not finite.all():
        raise InputError(f"{path}: NaN or infinite coordinates in cloud {finite.argmin()}")
    return clouds


def read_labels(path: Path, name: str, shape: tuple[int, ...], class_count: int) -> np.ndarray:
    """The array `name`, which must have `shape` and integer values below `class_count`."""
    labels = _read_array(path, name)
    if labels.shape not in (shape, (*shape, 1)):
        raise InputError(
            f"{path}: the labels do not match the points in number: "
            f"'{name}' has shape {labels.shape}, expected {shape}"
        )
    labels = labels.reshape(shape)
    invalid_indices = np.argwhere(~np.isin(labels, np.arange(class_count)))
    if len(invalid_indices):
        index = tuple(invalid_indices[0])
        raise InputError(
            f"{path}: label {labels[index]} in '{name}' of cloud {index[0]} "
            f"is out of range; expected 0 to {class_count - 1}"
        )
    return labels.astype(np.min_scalar_type(class_count))


def _read_array(path: Path, name: str) -> np.ndarray:
    with _open_file(path) as file:
        if name not in file:
            raise InputError(f"{path}: has no array '{name}', only {sorted(file)}")
        return np.asarray(file[name])


@contextmanager
def _open_file(path: Path) -> Iterator[Any]:
    import h5py

    if not path.is_file():
        raise InputError(f"{path}: is missing")
    try:
        # Network file systems often do not support locking.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: is truncated or not an HDF5 file ({error})") from error
