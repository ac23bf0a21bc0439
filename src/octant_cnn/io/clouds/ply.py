"""PLY, with or without faces."""

import io
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import (
    PlyData,
    PlyElement,
    PlyElementParseError,
    PlyListProperty,
    PlyParseError,
    PlyProperty,
)

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import Cloud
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
from octant_cnn.io.clouds.names import AXES, canonicalize_names
from octant_cnn.io.clouds.rows import open_lines, read_header, read_rows, write_rows
from octant_cnn.io.clouds.source import CloudSource, ReadOptions, are_integers, list_record_fields

_CORNER_LISTS = ("vertex_indices", "vertex_index")
_SHORT_NAMES = {"normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}


class PlySource(CloudSource):
    def __init__(self, path: Path, ply: PlyData) -> None:
        self.points = _find_point_element(path, ply)
        super().__init__(path, list_record_fields(self.points.data))
        self.ply = ply


def read(path: Path, options: ReadOptions) -> CloudSource:
    with translate_parse_errors(path, "PLY", PlyParseError):
        ply = _read_elements(path)
    source = PlySource(path, ply)
    if "face" not in ply or not ply["face"].count:
        return source
    from octant_cnn.io.clouds.meshes import sample_polygons

    corners = [name for name in _CORNER_LISTS if name in ply["face"]]
    if not corners:
        raise InputError(f"{path}: its faces have no '{_CORNER_LISTS[0]}'")
    return sample_polygons(source, ply["face"][corners[0]])


def _read_elements(path: Path) -> PlyData:
    """As `PlyData.read`, which allocates for any count and rejects a non-ASCII header."""
    with path.open("rb") as file:
        ply = PlyData._parse_header(io.StringIO("\n".join([*read_header(file, "end_header"), ""])))
        _check_counts(path, ply, data_size=path.stat().st_size - file.tell())
        if not ply.text:
            for element in ply:
                _read_binary(element, file, ply.byte_order)
        else:
            _read_text(path, ply, file)
    return ply


def _read_text(path: Path, ply: PlyData, file: BinaryIO) -> None:
    with open_lines(file) as lines:
        for element in ply:
            if _has_lists(element):
                text = io.StringIO("".join(islice(lines, element.count)))
                element._read(text, True, ply.byte_order, mmap=False)
            else:  # plyfile's own loop is many times slower, and rounds coordinates to float32
                element.data = read_rows(path, lines, element.dtype(), element.count)
        if not any(map(_has_lists, ply)):
            point_count = _find_point_element(path, ply).count
            check_surplus_points(path, point_count, sum(1 for _ in lines))


def _find_point_element(path: Path, ply: PlyData) -> PlyElement:
    """The element `vertex`, or else the only one with coordinates."""
    if "vertex" in ply:
        return ply["vertex"]
    candidates = [
        element
        for element in ply
        if set(AXES) <= set(canonicalize_names(field.name for field in element.properties))
    ]
    if len(candidates) != 1:
        names = ", ".join(element.name for element in ply) or "none"
        raise InputError(
            f"{path}: expected a 'vertex' element, or one element with x, y and z; it has {names}"
        )
    return candidates[0]


def _check_counts(path: Path, ply: PlyData, data_size: int) -> None:
    points = _find_point_element(path, ply)
    for element in ply:
        min_size = len(element.properties) if ply.text else _compute_min_size(element)
        item_name = "points" if element is points else f"'{element.name}' elements"
        check_declared_count(path, element.count, data_size // max(min_size, 1), item_name)
        data_size -= element.count * min_size
    check_point_count(path, points.count)


def _read_binary(element: PlyElement, file: BinaryIO, byte_order: str) -> None:
    start, triangles = file.tell(), {name: 3 for name in _CORNER_LISTS if name in element}
    try:
        element._read(file, False, byte_order, mmap=True, known_list_len=triangles)
    except PlyElementParseError:  # not all faces are triangles, so they cannot be mapped
        file.seek(start)
        element._read(file, False, byte_order, mmap=False)


def _compute_min_size(element: PlyElement) -> int:
    types = [getattr(field, "len_dtype", field.val_dtype) for field in element.properties]
    return sum(np.dtype(type_name).itemsize for type_name in types)


def _has_lists(element: PlyElement) -> bool:
    return element.count > 0 and any(isinstance(p, PlyListProperty) for p in element.properties)


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    source = cloud.source
    if isinstance(source, PlySource):
        original, new_names = source.ply, get_field_renames(source, label_fields)
        fields = extend_fields(source, source.points.data, label_fields)
        properties = [
            PlyProperty(new_names[field.name], field.val_dtype)
            if field.name in new_names
            else field
            for field in source.points.properties
        ]
        properties += _build_properties(label_fields.fields)
        vertex = PlyElement(source.points.name, properties, len(cloud), source.points.comments)
        elements = [vertex if element is source.points else element for element in original]
        ply = PlyData(
            elements, original.text, original.byte_order, original.comments, original.obj_info
        )
    else:
        fields = {
            _SHORT_NAMES.get(name, name)
            .encode("ascii", "backslashreplace")
            .decode(): _cast_to_ply_type(values)
            for name, values in convert_fields(cloud, label_fields).items()
        }
        vertex = PlyElement("vertex", _build_properties(fields), len(cloud))
        elements = [vertex]
        if source.triangles is not None:
            triangles = pack_records({_CORNER_LISTS[0]: source.triangles.astype(np.int32)})
            elements.append(PlyElement.describe(triangles, "face"))
        ply = PlyData(elements, byte_order="<")
    if _has_lists(vertex):
        vertex.data = pack_records(fields)
    # As `PlyData.write`, without a second copy of the points or a slow loop over rows.
    with target.open("wb") as file:
        file.write(f"{ply.header}\n".encode("ascii"))
        for element in filter(len, ply):
            if _has_lists(element) and element.data.dtype.hasobject:  # lists of any lengths
                element._write(file, ply.text, ply.byte_order)
                continue
            columns = _list_columns(element, fields if element is vertex else element.data, ply)
            if ply.text:
                write_rows(file, {name: values for name, values, _ in columns})
                continue
            dtype = np.dtype([(name, type_name) for name, _, type_name in columns])
            for rows in iterate_chunks(element.count):
                records = pack_records({name: values for name, values, _ in columns}, rows)
                file.write(records.astype(dtype, copy=False).data)


def _list_columns(
    element: PlyElement, data: dict[str, np.ndarray] | np.ndarray, ply: PlyData
) -> list[tuple[str, np.ndarray, str]]:
    """The name, values and stored type of each column. All lists of a property are equally long."""
    columns = []
    for field in element.properties:
        values = data[field.name]
        if isinstance(field, PlyListProperty):
            length_type, value_type = field.list_dtype(ply.byte_order)
            lengths = np.full(len(values), values.shape[1])
            columns.append((f"{field.name} length", lengths, length_type))
            columns += [(f"{field.name} {i}", v, value_type) for i, v in enumerate(values.T)]
        else:
            columns.append((field.name, values, field.dtype(ply.byte_order)))
    return columns


def _build_properties(fields: dict[str, np.ndarray]) -> list[PlyProperty]:
    return [PlyProperty(name, values.dtype.name) for name, values in fields.items()]


def _cast_to_ply_type(values: np.ndarray) -> np.ndarray:
    """Convert 64-bit integers, which PLY lacks, to int32 or float64."""
    if values.dtype.kind == "f" or values.itemsize < 8:
        return values
    return values.astype(np.int32 if are_integers(values, -(2**31), 2**31 - 1) else np.float64)
