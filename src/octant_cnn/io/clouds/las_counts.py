"""The true point count of a LAS or LAZ file, whose header may be stale."""

import struct
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.limits import check_declared_count, check_point_count

_LEGACY_COUNT_OFFSET = 107
_FIRST_EXTENDED_FORMAT = 6
_UNCHUNKED_COMPRESSOR = 1
_MAX_PARALLEL_CHUNK_SIZE = 5_000_000
_CODER_PADDING_BYTES = 16  # more than an arithmetic coder appends after its last symbol


def count_points(path: Path, file: BinaryIO, header: laspy.LasHeader) -> int:
    """The number of points to read. Raises if the header and the data disagree irreparably."""
    file.seek(_LEGACY_COUNT_OFFSET)
    declared_count = header.point_count or struct.unpack("<I", file.read(4))[0]
    if header.are_points_compressed:
        check_point_count(path, declared_count)
        _check_compressed_count(path, file, header, declared_count)
        return declared_count
    start, size = header.offset_to_point_data, path.stat().st_size
    trailers = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    end = min([size, *(offset for offset in trailers if offset > start)])
    stored_count, remainder = divmod(end - start, header.point_format.size)
    check_declared_count(path, declared_count, stored_count)
    file.seek(start + declared_count * header.point_format.size)
    if stored_count == declared_count or not any(file.read(header.point_format.size)):
        stored_count = declared_count  # the rest is padding
    elif remainder:
        raise _build_stale_error(path, declared_count, f"{stored_count:,} and a partial one")
    check_point_count(path, stored_count)
    return stored_count


def has_oversized_chunks(header: laspy.LasHeader) -> bool:
    """Whether the parallel LAZ decoder could abort the process, as it allocates a whole chunk."""
    layouts = [lazrs.LazVlr(record.record_data) for record in header.vlrs.get("LasZipVlr")]
    return any(
        not layout.uses_variable_size_chunks() and layout.chunk_size() > _MAX_PARALLEL_CHUNK_SIZE
        for layout in layouts
    )


def write_legacy_counts(file: BinaryIO, header: laspy.LasHeader) -> None:
    """laspy zeroes them in LAS 1.4, so readers of older versions would find no points."""
    if header.point_format.id < _FIRST_EXTENDED_FORMAT:
        file.seek(_LEGACY_COUNT_OFFSET)
        file.write(struct.pack("<6I", header.point_count, *header.number_of_points_by_return[:5]))


def _check_compressed_count(
    path: Path, file: BinaryIO, header: laspy.LasHeader, declared_count: int
) -> None:
    """Compare with the chunk table. Also rejects the tables on which lazrs panics or aborts."""
    description = header.vlrs[header.vlrs.index("LasZipVlr")].record_data
    if struct.unpack_from("<H", description)[0] == _UNCHUNKED_COMPRESSOR:
        raise InputError(
            f"{path}: uses the unchunked compressor of LASzip 1, which is not supported; "
            "rewrite it with laszip or pdal translate"
        )
    layout, start = lazrs.LazVlr(description), header.offset_to_point_data
    size, record_size = path.stat().st_size, header.point_format.size
    if layout.item_size() != record_size:
        raise ValueError(f"its records have {record_size} or {layout.item_size()} bytes")
    file.seek(start)
    (table_offset,) = struct.unpack("<q", file.read(8))
    if table_offset <= start:  # written to a stream, so the table is at the end or absent
        return
    check_declared_count(path, table_offset + 8, size, "bytes")
    file.seek(table_offset + 4)
    check_declared_count(path, struct.unpack("<I", file.read(4))[0], size // record_size, "chunks")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, layout)
    check_declared_count(
        path, sum(byte_count for _, byte_count in chunks), size, "compressed bytes"
    )
    stored_count = sum(point_count for point_count, _ in chunks)
    if chunks and not layout.uses_variable_size_chunks():
        # The table gives the full chunk size for the last chunk too.
        stored_count -= chunks[-1][0]
        file.seek(start + 8 + sum(byte_count for _, byte_count in chunks[:-1]))
        last_chunk = file.read(chunks[-1][1])
        if header.point_format.id >= _FIRST_EXTENDED_FORMAT:
            stored_count += struct.unpack_from("<I", last_chunk, record_size)[0]
        elif (last_count := declared_count - stored_count) > chunks[-1][0]:
            stored_count += chunks[-1][0]
        elif last_count <= 0 or _has_unread_bytes(last_chunk, layout, last_count):
            raise _build_stale_error(path, declared_count, "more")
        else:
            return
    check_declared_count(path, declared_count, stored_count)
    if stored_count > declared_count:
        raise _build_stale_error(path, declared_count, f"{stored_count:,}")


def _has_unread_bytes(chunk: bytes, layout: lazrs.LazVlr, point_count: int) -> bool:
    """Whether `point_count` points can be decoded without the end of `chunk`."""
    shortened = chunk[:-_CODER_PADDING_BYTES]
    output = bytearray(point_count * layout.item_size())
    try:
        lazrs.decompress_points_with_chunk_table(
            shortened, layout.record_data(), output, [(point_count, len(shortened))]
        )
    except lazrs.LazrsError:
        return False
    return True


def _build_stale_error(path: Path, declared_count: int, stored: str) -> InputError:
    return InputError(
        f"{path}: its header declares {declared_count:,} points, but the file holds {stored}; "
        "repair the header, or export the file again"
    )
