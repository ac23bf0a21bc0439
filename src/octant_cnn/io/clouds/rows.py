"""Rows of numbers as text, in ASCII PLY and PCD and in delimited files."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from octant_cnn.io.clouds.label_fields import iterate_chunks
from octant_cnn.io.clouds.limits import check_declared_count
from octant_cnn.io.clouds.names import AXES

_FORMAT_CHUNK_ROW_COUNT = 50_000
_MAX_HEADER_BYTES = 2**20


def read_header(file: BinaryIO, last_keyword: str) -> list[str]:
    """The stripped lines up to the one that starts with `last_keyword`, without blank ones.

    Leaves `file` at the data. Bytes outside ASCII are escaped.
    """
    head = file.read(_MAX_HEADER_BYTES)
    # Binary data may start with a line feed, so a lone CR ends a line only if it ends the first.
    line_end = rb"\r" if re.match(rb"[^\r\n]*\r[^\n]", head) else rb"\n"
    pattern = rb"%b[ \t]*%b\b.*?(%b|\Z)" % (line_end, last_keyword.encode(), line_end)
    if not (match := re.search(pattern, head, re.I)):
        raise ValueError(f"its header has no {last_keyword} line")
    file.seek(match.end())
    lines = head[: match.end()].removeprefix(codecs.BOM_UTF8).splitlines()
    return [line.strip().decode("ascii", "backslashreplace") for line in lines if line.strip()]


@contextmanager
def open_lines(file: BinaryIO) -> Iterator[Iterator[str]]:
    """The remaining lines of `file` that are not blank, with any line ends. Closes `file`."""
    with io.TextIOWrapper(file, "latin-1") as text:
        yield filter(str.strip, text)


def read_rows(path: Path, lines: Iterator[str], dtype: np.dtype, row_count: int) -> np.ndarray:
    """The next `row_count` rows of `lines`, as a structured array."""
    # The text often has more digits than the float32 that its header declares.
    wide_dtype = [(name, "f8" if name in AXES else dtype[name]) for name in dtype.names or ()]
    lines = islice(lines, row_count)
    first_line = next(lines, None)  # loadtxt warns of empty input
    rows = (
        np.loadtxt(chain([first_line], lines), wide_dtype, ndmin=1)
        if first_line
        else np.empty(0, wide_dtype)
    )
    check_declared_count(path, row_count, len(rows))
    return rows


def format_rows(fields: Mapping[str, np.ndarray], delimiter: str) -> Iterator[str]:
    """Yield each row, with the shortest representations that round-trip."""
    for rows in iterate_chunks(len(next(iter(fields.values()))), _FORMAT_CHUNK_ROW_COUNT):
        cells = [_format_values(values[rows]) for values in fields.values()]
        yield from map(delimiter.join, zip(*cells, strict=True))


def write_rows(file: BinaryIO, fields: Mapping[str, np.ndarray], delimiter: str = " ") -> None:
    file.writelines(f"{row}\n".encode() for row in format_rows(fields, delimiter))


def _format_values(values: np.ndarray) -> Iterable[str]:
    # Python formats faster, but would print a float32 with the digits of a float64.
    return values.astype(str).tolist() if values.dtype == np.float32 else map(str, values.tolist())
