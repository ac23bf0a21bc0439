"""Text files with one row of numbers on each line."""

import logging
import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.text import read_text

log = logging.getLogger(__name__)

_CONTROL_BYTES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")
_BYTES_READ_AS_SPACE = "\x0b\x0c\x1c\x1d\x1e\x1f"  # np.loadtxt accepts these silently
_CHUNK_LINE_COUNT = 10_000  # bounds the lines that one malformed line sends to the slow parser


def read_table(path: Path, column_count: int) -> np.ndarray:
    """(N, columns) finite float64 numbers, separated by white space or commas.

    Blank lines are skipped, and stray control bytes are repaired with a warning.
    """
    lines, chunks = _read_lines(path), []
    for start in range(0, len(lines), _CHUNK_LINE_COUNT):
        chunk = lines[start : start + _CHUNK_LINE_COUNT]
        if (table := _parse_chunk(chunk, column_count)) is None:
            rows = [
                _parse_line(line, column_count, f"{path}, line {line_number}")
                for line_number, line in enumerate(chunk, start + 1)
            ]
            table = np.array([row for row in rows if row]).reshape(-1, column_count)
        chunks.append(table)
    if not any(map(len, chunks)):
        raise InputError(f"{path}: is empty")
    return np.concatenate(chunks)


def locate_row(path: Path, row_index: int) -> str:
    """The file and line that hold this row of `read_table`, for an error message."""
    lines = enumerate(_read_lines(path), start=1)
    line_numbers = [number for number, line in lines if _split_fields(line, "")]
    return f"{path}, line {line_numbers[row_index]}"


def _read_lines(path: Path) -> list[str]:
    return read_text(path, errors="replace").split("\n")


def _parse_chunk(lines: list[str], column_count: int) -> np.ndarray | None:
    """The rows of `lines`, or None if there are none or a line is malformed."""
    text = "\n".join(lines).replace(",", " ")
    if text.strip() and not any(byte in text for byte in _BYTES_READ_AS_SPACE):
        with suppress(ValueError):
            table = np.loadtxt(text.split("\n"), comments=None, ndmin=2)
            if table.shape[1] == column_count and np.isfinite(table).all():
                return table
    return None


def _split_fields(line: str, control_byte_replacement: str) -> list[str]:
    return _CONTROL_BYTES.sub(control_byte_replacement, line).replace(",", " ").split()


def _parse_line(line: str, column_count: int, location: str) -> list[float]:
    # In S3DIS one stray byte stands for a space and another is inside a number.
    fields = _split_fields(line, " ")
    if len(fields) > column_count:
        fields = _split_fields(line, "")
    excerpt = repr(line.strip(" \t")[:80])
    try:
        values = [float(field) for field in fields]
    except ValueError:
        raise InputError(f"{location}: expected only numbers, found {excerpt}") from None
    if len(values) not in (0, column_count):
        hint = "; is the file truncated?" if len(values) < column_count else ""
        raise InputError(
            f"{location}: expected {column_count} values, found {len(values)} in {excerpt}{hint}"
        )
    if not all(map(math.isfinite, values)):
        raise InputError(f"{location}: NaN or infinite value in {excerpt}")
    if _CONTROL_BYTES.search(line):
        log.warning("%s: stray control byte in %s; read as %s", location, excerpt, values)
    return values
