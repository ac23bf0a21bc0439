"""PCD, the format of the Point Cloud Library."""

import struct
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from octant_cnn.io.clouds.cloud import NO_LABEL, Cloud
from octant_cnn.io.clouds.label_fields import (
    LabelFields,
    convert_fields,
    extend_fields,
    get_field_renames,
    iterate_chunks,
    pack_records,
)
from octant_cnn.io.clouds.limits import (
    check_declared_count,
    check_point_count,
    check_surplus_points,
    translate_parse_errors,
)
from octant_cnn.io.clouds.names import AXES, COLORS
from octant_cnn.io.clouds.rows import open_lines, read_header, read_rows, write_rows
from octant_cnn.io.clouds.source import CloudSource, Fields, ReadOptions, list_record_fields

_PADDING = "#"  # pypcd4 starts the names that it gives to padding with this
_FIELD_KEYS = ("FIELDS", "SIZE", "TYPE", "COUNT")
_UNSIGNED_NO_LABEL = 2**32 - 1


class PcdSource(CloudSource):
    def __init__(self, path: Path, header: MetaData, records: np.ndarray) -> None:
        fields: Fields = []
        for name, stored in list_record_fields(records):
            values = np.asarray(stored)
            if name in ("rgb", "rgba") and values.itemsize == 4:
                fields += zip(COLORS, PointCloud.decode_rgb(values).T, strict=True)
            elif "label" in name and values.dtype == np.uint32:
                signed = values.astype(np.int64)
                fields.append((name, np.where(signed == _UNSIGNED_NO_LABEL, NO_LABEL, signed)))
            elif not name.startswith(_PADDING):
                fields.append((name, values))
        super().__init__(path, fields)
        self.header, self.records = header, records
        if header.height > 1 and header.width > 1:  # organised, so the origin is a missing return
            x, y, z = (self.get_values(axis) == 0 for axis in AXES)
            if (is_missing := x & y & z).any():
                self.fields |= {a: np.where(is_missing, np.nan, self.get_values(a)) for a in AXES}


def read(path: Path, options: ReadOptions) -> CloudSource:
    errors = (KeyError, IndexError, RuntimeError, TypeError, struct.error)
    with translate_parse_errors(path, "PCD", *errors), path.open("rb") as file:
        header = _read_header(file)
        data_size = path.stat().st_size - file.tell()
        if header.data == Encoding.ASCII:
            header, records = _read_text(path, file, header, data_size)
        elif header.data == Encoding.BINARY:
            check_declared_count(path, header.points, data_size // header.build_dtype().itemsize)
            check_point_count(path, header.points)
            records = np.fromfile(file, header.build_dtype(), header.points)
        else:
            header, records = _read_compressed(path, file, header, data_size)
    return PcdSource(path, header, records)


def _read_header(file: BinaryIO) -> MetaData:
    """Supplies the entries that PCL treats as optional, and pypcd4 requires."""
    entries = {key.upper(): values for key, *values in map(str.split, read_header(file, "DATA"))}
    entries.pop("VERSION", None)
    entries["DATA"] = [entries["DATA"][0].lower()]
    for key, default in {"SIZE": "4", "TYPE": "F", "COUNT": "1"}.items():
        entries.setdefault(key, [default] * len(entries["FIELDS"]))
    if len({len(entries[key]) for key in _FIELD_KEYS}) > 1:
        raise ValueError(f"its {', '.join(_FIELD_KEYS)} lines differ in length")
    has_values = [int(count) != 0 for count in entries["COUNT"]]
    entries |= {key: list(compress(entries[key], has_values)) for key in _FIELD_KEYS}
    if "POINTS" not in entries:
        entries["POINTS"] = [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", "1")[0]))]
    entries.setdefault("WIDTH", entries["POINTS"])
    return MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])


def _remove_padding(header: MetaData) -> MetaData:
    is_kept = [not name.startswith(_PADDING) for name in header.fields]
    keys = map(str.lower, _FIELD_KEYS)
    return header.derive(**{key: tuple(compress(getattr(header, key), is_kept)) for key in keys})


def _view_fields(header: MetaData, records: np.ndarray) -> list[np.ndarray]:
    """An (N,) view of each field's bytes. pypcd4 takes a field of COUNT n for n fields."""
    sizes = [size * count for size, count in zip(header.size, header.count, strict=True)]
    view = records.view([(str(index), f"V{size}") for index, size in enumerate(sizes)])
    return [view[str(index)] for index in range(len(sizes))]


def _read_text(
    path: Path, file: BinaryIO, header: MetaData, data_size: int
) -> tuple[MetaData, np.ndarray]:
    with open_lines(file) as lines:
        first_line = next(lines, "")
        if len(first_line.split()) == sum(_remove_padding(header).count):
            header = _remove_padding(header)
        check_declared_count(
            path, header.points, data_size // sum(header.count) if first_line else 0
        )
        check_point_count(path, header.points)
        records = read_rows(path, chain([first_line], lines), header.build_dtype(), header.points)
        check_surplus_points(path, header.points, sum(1 for _ in lines))
    return header, records


def _read_compressed(
    path: Path, file: BinaryIO, header: MetaData, data_size: int
) -> tuple[MetaData, np.ndarray]:
    """The data holds one field after another, each with all elements of a point together."""
    if not header.points:
        check_point_count(path, 0)
    compressed_size, size = struct.unpack("<II", file.read(8))
    check_declared_count(path, compressed_size, data_size - 8, "compressed bytes")
    if size != header.points * header.build_dtype().itemsize:
        header = _remove_padding(header)  # PCL stores none
    stored_count = size // header.build_dtype().itemsize
    check_declared_count(path, header.points, stored_count)
    check_surplus_points(path, header.points, stored_count - header.points)
    content = lzf.decompress(file.read(compressed_size), size)
    records, offset = np.empty(header.points, header.build_dtype()), 0
    for field in _view_fields(header, records):
        field[:] = np.frombuffer(content, field.dtype, len(field), offset)
        offset += field.nbytes
    return header, records


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    source = cloud.source
    label_fields = replace(
        label_fields, label=label_fields.label.astype(np.uint32)
    )  # the type of PCL's label field
    if isinstance(source, PcdSource):
        original, new_names = source.header, get_field_renames(source, label_fields)
        fields = extend_fields(source, source.records, label_fields)
        added = label_fields.fields
        header = original.derive(
            fields=(*(new_names.get(name, name) for name in original.fields), *added),
            size=(*original.size, *(values.itemsize for values in added.values())),
            type=(*original.type, *(values.dtype.kind.upper() for values in added.values())),
            count=(*original.count, *[1] * len(added)),
        )
    else:
        fields = convert_fields(cloud, label_fields)
        if set(COLORS) <= set(fields):
            colors = np.rint(np.nan_to_num(cloud.stack_channels(COLORS))).clip(0, 255)
            fields = {name: values for name, values in fields.items() if name not in COLORS}
            fields["rgb"] = PointCloud.encode_rgb(colors)
        header = MetaData.model_validate(
            {
                "fields": list(fields),
                "size": [values.itemsize for values in fields.values()],
                "type": [values.dtype.kind.upper() for values in fields.values()],
                "count": [1] * len(fields),
                "points": len(cloud),
                "width": len(cloud),
                "data": Encoding.BINARY,
            }
        )
    header = _remove_padding(header)  # PDAL rejects it
    fields = {name: values for name, values in fields.items() if not name.startswith(_PADDING)}
    with target.open("wb") as file:
        file.write(header.compose_header().encode())
        if header.data == Encoding.ASCII:
            # pypcd4 writes ten decimals, which turns every packed colour into black.
            write_rows(file, fields)
        elif header.data == Encoding.BINARY:
            file.writelines(pack_records(fields, rows).data for rows in iterate_chunks(len(cloud)))
        else:
            content = b"".join(f.tobytes() for f in _view_fields(header, pack_records(fields)))
            compressed = lzf.compress(content, len(content) + len(content) // 16 + 64)
            file.write(struct.pack("<II", len(compressed), len(content)) + compressed)
