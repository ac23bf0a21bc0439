"""NPY and NPZ. Nothing is unpickled."""

import math
import shutil
import zlib
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy_format

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.arrays import convert_to_arrays, find_fields
from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.label_fields import (
    LabelFields,
    convert_fields,
    extend_fields,
    get_field_renames,
    pack_records,
)
from octant_cnn.io.clouds.limits import (
    check_declared_count,
    check_unpacked_size,
    translate_parse_errors,
)
from octant_cnn.io.clouds.source import CloudSource, ReadOptions


class NpySource(CloudSource):
    def __init__(self, path: Path, array: np.ndarray, options: ReadOptions) -> None:
        super().__init__(path, *find_fields(path, {"points": array}, options))
        self.array = array


class NpzSource(CloudSource):
    pass


def read(path: Path, options: ReadOptions) -> CloudSource:
    if path.suffix.lower() == ".npy":
        return NpySource(path, read_npy(path), options)
    arrays = {}
    with translate_parse_errors(path, "NPZ", BadZipFile, zlib.error), ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_unpacked_size(path, sum(member.file_size for member in members))
        for member in members:
            with archive.open(member) as packed:
                if (array := _read_array(path, packed, member.file_size)) is not None:
                    arrays[member.filename.removesuffix(".npy")] = array
    return NpzSource(path, *find_fields(path, arrays, options))


def read_npy(path: Path) -> np.ndarray:
    with translate_parse_errors(path, "NPY"), path.open("rb") as file:
        array = _read_array(path, file, path.stat().st_size)
    if array is None:
        raise InputError(f"{path}: holds pickled Python objects; save an array of numbers")
    return array


def _read_array(path: Path, file: IO[bytes], size: int) -> np.ndarray | None:
    """The array, or None if it is pickled."""
    if npy_format.read_magic(file) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(file)
    if dtype.hasobject:
        return None
    if row_bytes := shape and dtype.itemsize * math.prod(shape[1:]):
        check_declared_count(path, shape[0], (size - file.tell()) // row_bytes, "rows")
    file.seek(0)
    return npy_format.read_array(file, allow_pickle=False)


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    source = cloud.source
    if target.suffix.lower() == ".npy":
        if isinstance(source, NpySource) and source.array.dtype.names:
            fields = extend_fields(source, source.array, label_fields)
        else:
            fields = convert_fields(cloud, label_fields)
        with target.open("wb") as file:
            np.save(file, pack_records(fields))
        return
    with ZipFile(target, "w") as archive:
        if isinstance(source, NpzSource):
            _copy_members(source, archive, label_fields)
        arrays = (
            label_fields.fields
            if isinstance(source, NpzSource)
            else convert_to_arrays(cloud, label_fields)
        )
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy_format.write_array(member, values)


def _copy_members(source: CloudSource, archive: ZipFile, label_fields: LabelFields) -> None:
    new_names = {
        f"{old}.npy": f"{new}.npy" for old, new in get_field_renames(source, label_fields).items()
    }
    with ZipFile(source.path) as original:
        for name in original.namelist():
            with (
                original.open(name) as member,
                archive.open(new_names.get(name, name), "w", force_zip64=True) as copy,
            ):
                shutil.copyfileobj(member, copy)
