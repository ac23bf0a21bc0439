"""HDF5 files that hold one cloud, in any group."""

import posixpath
import shutil
from pathlib import Path

import h5py
import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.arrays import POINT_ARRAYS, convert_to_arrays, find_fields
from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.label_fields import LabelFields, get_field_renames
from octant_cnn.io.clouds.limits import check_unpacked_size, translate_parse_errors
from octant_cnn.io.clouds.names import canonicalize_name, make_unique_name
from octant_cnn.io.clouds.source import CloudSource, ReadOptions


class Hdf5Source(CloudSource):
    def __init__(self, path: Path, group: h5py.Group, options: ReadOptions) -> None:
        datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
        check_unpacked_size(path, sum(item.nbytes for item in datasets.values() if item.shape))
        arrays = {name: _read_dataset(item) for name, item in datasets.items() if item.shape}
        super().__init__(path, *find_fields(path, arrays, options))
        self.group = group.name


def read(path: Path, options: ReadOptions) -> CloudSource:
    # Network file systems often do not support locking.
    with translate_parse_errors(path, "HDF5", OSError), h5py.File(path, "r", locking=False) as file:
        return Hdf5Source(path, file[_find_point_group(path, file)], options)


def _read_dataset(dataset: h5py.Dataset) -> np.ndarray:
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr(errors="backslashreplace")[...].astype(str)
    return np.asarray(dataset)


def _encode_strings(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
        for name, values in arrays.items()
    }


def _find_point_group(path: Path, file: h5py.File) -> str:
    names: list[str] = []
    file.visit(names.append)
    dataset_paths = [
        posixpath.split(name) for name in names if isinstance(file[name], h5py.Dataset)
    ]
    point_groups = {
        group for group, name in dataset_paths if canonicalize_name(name) in POINT_ARRAYS
    }
    groups = sorted(point_groups or {group for group, _ in dataset_paths})
    if len(groups) > 1 and "" not in groups:
        raise InputError(f"{path}: expected one cloud, but has the groups {', '.join(groups[:5])}")
    return "/" + "".join(groups[:1])


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    source = cloud.source
    if not isinstance(source, Hdf5Source):
        with h5py.File(target, "w", locking=False, track_order=True) as file:
            file.update(_encode_strings(convert_to_arrays(cloud, label_fields)))
        return
    shutil.copyfile(source.path, target)
    with h5py.File(target, "r+", locking=False) as file:
        group = file[source.group]
        for old, new in get_field_renames(source, label_fields).items():
            if old in group:
                group.move(old, make_unique_name(new, group))
        group.update(_encode_strings(label_fields.fields))
