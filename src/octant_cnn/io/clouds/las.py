"""LAS and LAZ."""

import struct
from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import laspy
import lazrs
import numpy as np
from laspy.point.dims import DimensionKind
from laspy.vlrs.known import GeoKeyDirectoryVlr
from laspy.vlrs.vlrlist import VLRList

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import NO_LABEL, Cloud
from octant_cnn.io.clouds.label_fields import (
    CHUNK_ROW_COUNT,
    LabelFields,
    convert_fields,
    get_displaced_name,
    get_field_renames,
    iterate_chunks,
    pack_records,
)
from octant_cnn.io.clouds.las_counts import count_points, has_oversized_chunks, write_legacy_counts
from octant_cnn.io.clouds.las_crs import read_units
from octant_cnn.io.clouds.las_extra_bytes import append_fields, get_no_data_values, merge_records
from octant_cnn.io.clouds.limits import (
    MAX_POINT_COUNT,
    check_declared_count,
    translate_parse_errors,
)
from octant_cnn.io.clouds.names import AXES, COLORS
from octant_cnn.io.clouds.source import (
    CloudSource,
    Fields,
    ReadOptions,
    are_integers,
    list_array_fields,
)

_COLORLESS_FORMAT, _COLOR_FORMAT = 6, 7
_DATE_OFFSET, _VLR_COUNT_OFFSET, _VLR_HEADER_BYTES = 90, 100, 54
_MAX_SCALE = 0.01


class LasSource(CloudSource):
    label_field = "classification"
    noise_codes = (7, 18)  # ASPRS low and high noise

    def __init__(
        self, path: Path, header: laspy.LasHeader, points: laspy.ScaleAwarePointRecord
    ) -> None:
        fields: Fields = [(axis, points[axis]) for axis in AXES]
        no_data = get_no_data_values(header)
        for dimension in header.point_format.dimensions[len(AXES) :]:
            name, view = dimension.name, points[dimension.name]
            if name in no_data and (is_missing := points.array[name] == no_data[name]).any():
                view = np.where(is_missing, np.nan, np.asarray(view))
            is_array = dimension.num_elements > 1
            fields += list_array_fields(name, np.asarray(view)) if is_array else [(name, view)]
        super().__init__(path, fields)
        self.header, self.records = header, points.array
        self.units = read_units(header)

    def find_noise(self, class_codes: Collection[int]) -> np.ndarray:
        is_noise, classification = (
            self.get_values("withheld") != 0,
            self.get_values("classification"),
        )
        for code in set(self.noise_codes) - set(class_codes):
            is_noise |= classification == code
        return is_noise


def read(path: Path, options: ReadOptions) -> CloudSource:
    (source,) = iterate_sources(path, MAX_POINT_COUNT)
    return source


def read_header(path: Path) -> laspy.LasHeader:
    """The validated header, with the true point count."""
    with path.open("rb") as file:
        return _open_reader(path, file)[0].header


def iterate_sources(path: Path, max_point_count: int) -> Iterator[LasSource]:
    """The file's points in consecutive parts."""
    errors = (laspy.LaspyException, lazrs.LazrsError, struct.error)
    with translate_parse_errors(path, "LAS", *errors), path.open("rb") as file:
        reader, declared_count = _open_reader(path, file)
        header = deepcopy(reader.header)
        merge_records(header)
        for start in range(0, header.point_count, max_point_count):
            count = min(max_point_count, header.point_count - start)
            # In chunks, so that a wrong count in a LAZ header fails before memory is allocated.
            content = bytearray()
            for offset in range(0, count, CHUNK_ROW_COUNT):
                content += reader.read_points(min(CHUNK_ROW_COUNT, count - offset)).memoryview()
            records = np.frombuffer(content, header.point_format.dtype())
            source = build_source(path, header, records)
            if declared_count not in (0, header.point_count):
                source.notes.append(
                    f"its header declares {declared_count:,} points, but it holds "
                    f"{header.point_count:,}; all were read"
                )
            yield source


def build_source(path: Path, header: laspy.LasHeader, records: np.ndarray) -> LasSource:
    points = laspy.ScaleAwarePointRecord(
        records, header.point_format, header.scales, header.offsets
    )
    return LasSource(path, header, points)


def _open_reader(path: Path, file: BinaryIO) -> tuple[laspy.LasReader, int]:
    """A reader at the first point, and the point count that the header declared."""
    _check_record_count(path, file)
    reader = laspy.open(file, closefd=False, read_evlrs=False)
    header, declared_count = reader.header, reader.header.point_count
    header.point_count = count_points(path, file, header)
    if header.are_points_compressed and has_oversized_chunks(header):
        reader.laz_backend = laspy.LazBackend.Lazrs
    _read_evlrs(path, file, header)
    file.seek(header.offset_to_point_data)
    return reader, declared_count


def _check_record_count(path: Path, file: BinaryIO) -> None:
    """laspy would parse any declared number of VLRs, also past the end of the file."""
    head = file.read(_VLR_COUNT_OFFSET + 4)
    if head.startswith(b"LASF"):
        (count,) = struct.unpack_from("<I", head, _VLR_COUNT_OFFSET)
        check_declared_count(path, count, path.stat().st_size // _VLR_HEADER_BYTES, "VLRs")
    file.seek(0)


def _read_evlrs(path: Path, file: BinaryIO, header: laspy.LasHeader) -> None:
    # laspy would return a truncated record without an error.
    record_header, size = struct.Struct("<20xQ32x"), path.stat().st_size
    end = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        file.seek(min(end, size))
        head = file.read(record_header.size).ljust(record_header.size, b"\0")
        end += record_header.size + record_header.unpack(head)[0]
        check_declared_count(path, end, size, "bytes")
    header.read_evlrs(file)


def check_writable(cloud: Cloud, target: Path, classification: np.ndarray | None) -> None:
    """Raise if LAS cannot hold `cloud`, or the `classification` codes meant for that field."""
    source = cloud.source
    point_format = laspy.PointFormat(_COLORLESS_FORMAT)
    if target.name.lower().endswith(".copc.laz"):
        raise InputError(f"{target}: COPC cannot be written; use a name without '.copc'")
    if isinstance(source, LasSource):
        point_format = source.header.point_format
        if source.header.global_encoding.waveform_data_packets_internal:
            raise InputError(f"{target}: the waveforms inside {cloud.path} cannot be copied")
    elif not cloud.finite.all():
        raise InputError(
            f"{target}: LAS cannot hold the {np.count_nonzero(~cloud.finite):,} points without "
            f"coordinates in {cloud.path}; write .ply or .pcd"
        )
    if classification is not None:
        max_code = point_format.dimension_by_name("classification").max
        out_of_range = classification[(classification < NO_LABEL) | (classification > max_code)]
        if len(out_of_range):
            raise InputError(
                f"{target}: the classification field of point format {point_format.id} holds codes "
                f"0 to {max_code}, not {out_of_range[0]}; the 'label' field alone can hold any code"
            )


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    write_chunks(target, [(cloud, label_fields)])


def write_chunks(target: Path, chunks: Iterable[tuple[Cloud, LabelFields]]) -> None:
    """Write the consecutive parts of a LAS file, or all of another cloud as one part."""
    chunks = iter(chunks)
    cloud, label_fields = next(chunks)
    source, parts = (
        cloud.source,
        ((cast(LasSource, c.source).records, f.fields, f) for c, f in chunks),
    )
    if isinstance(source, LasSource):
        header, records, extra_fields = _copy_header(source), source.records, label_fields.fields
        append_fields(header, extra_fields, get_field_renames(source, label_fields))
    else:
        header, records, extra_fields = _convert_to_las(cloud, label_fields)
        append_fields(header, extra_fields, {})
    with laspy.open(target, "w", header=header, encoding_errors="ignore") as writer:
        for part in chain([(records, extra_fields, label_fields)], parts):
            _write_points(writer, *part)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
    if isinstance(source, LasSource):
        # laspy turns day 0 into the year before, and a missing date into today.
        with source.path.open("rb") as original, target.open("r+b") as file:
            original.seek(_DATE_OFFSET)
            file.seek(_DATE_OFFSET)
            file.write(original.read(4))
            write_legacy_counts(file, writer.header)


def _write_points(
    writer: laspy.LasWriter,
    records: np.ndarray,
    extra_fields: dict[str, np.ndarray],
    label_fields: LabelFields,
) -> None:
    point_format = writer.header.point_format
    packed = {"point": records.view(f"V{records.itemsize}")} | {
        f"extra_{index}": values for index, values in enumerate(extra_fields.values())
    }
    for rows in iterate_chunks(len(records)):
        array = pack_records(packed, rows).view(point_format.dtype())
        points = laspy.PackedPointRecord(array, point_format)
        if label_fields.las_classification:
            label, original_codes = label_fields.label[rows], np.asarray(points["classification"])
            points["classification"] = np.where(label == NO_LABEL, original_codes, label).astype(
                "u1"
            )
        writer.write_points(points)


def _copy_header(source: LasSource) -> laspy.LasHeader:
    header = deepcopy(source.header)
    if header.version.minor == 0:
        header.version = laspy.header.Version(1, 1)  # the same layout, and laspy writes no 1.0
    for record in header.vlrs:
        if isinstance(record, GeoKeyDirectoryVlr):  # laspy counts trailing padding as a key
            record.geo_keys_header.number_of_keys = sum(key.id != 0 for key in record.geo_keys)
    # COPC's index holds byte offsets, which longer point records invalidate.
    header.vlrs[:] = [record for record in header.vlrs if record.user_id != "copc"]
    header.evlrs = VLRList(record for record in header.evlrs or () if record.user_id != "copc")
    return header


def _convert_to_las(
    cloud: Cloud, label_fields: LabelFields
) -> tuple[laspy.LasHeader, np.ndarray, dict[str, np.ndarray]]:
    """A LAS 1.4 header, the standard point records, and the remaining fields."""
    fields = convert_fields(cloud, label_fields)
    has_colors = set(COLORS) <= set(fields)
    header = laspy.LasHeader(
        version="1.4", point_format=_COLOR_FORMAT if has_colors else _COLORLESS_FORMAT
    )
    header.generating_software = "Octant-CNN"
    header.global_encoding.wkt = True  # required by these point formats
    points = laspy.PackedPointRecord.zeros(len(cloud), header.point_format)
    points["return_number"] = points["number_of_returns"] = np.ones(len(cloud), np.uint8)
    for index, axis in enumerate(AXES):
        values = fields.pop(axis).astype(np.float64)
        offset = np.rint((values.min() + values.max()) / 2)
        max_offset = max(np.abs(values - offset).max(), 1.0)
        # The smallest power of ten at which the extent fits in 32 bits.
        scale = 10.0 ** np.ceil(np.log10(max_offset / 2e9))
        if scale > _MAX_SCALE:
            raise InputError(
                f"{cloud.path}: spans {2 * max_offset:.3g} in {axis}, so LAS would round its "
                f"coordinates to multiples of {scale:g}; write .ply or .pcd"
            )
        header.offsets[index], header.scales[index] = offset, scale
        points[axis.upper()] = np.rint((values - offset) / scale).astype(np.int32)
    if has_colors:
        fields |= {name: np.rint(np.nan_to_num(cloud.channel(name)) * 257) for name in COLORS}
    for dimension in header.point_format.dimensions:
        if (name := dimension.name) in fields:
            values = fields.pop(name)
            if dimension.kind == DimensionKind.FloatingPoint:
                points[name] = values
            elif are_integers(values, dimension.min, dimension.max):
                points[name] = values.astype(np.int64)
            else:
                fields[get_displaced_name(cloud.source, name)] = values
    return header, points.array, fields
