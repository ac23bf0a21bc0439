"""Detect the layout of a delimited text file from its first lines."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.names import AXES, canonicalize_names

WHITESPACE = " "
_DELIMITERS = (";", "\t", "|", ",", WHITESPACE)
_SAMPLE_LINE_COUNT, _SAMPLE_CHARACTER_COUNT = 300, 200_000
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+|\d*,\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I)
# With thousands separators, or with a negative sign as typesetters and accountants write it.
_FORMATTED_NUMBER = re.compile(r"[-+(\u2212]?\d{1,3}([,.'\s]\d{3})*([.,]\d+)?[-)]?")
_CELL_ERROR = r"#(?:N/A|[A-Z]+(?:/0)?[!?])"  # a spreadsheet's, such as #DIV/0!
MISSING_VALUE = re.compile(
    rf"|na|n/a|{_CELL_ERROR}|null|none|-?nan\(ind\)|-?1\.#(qnan|ind)0*", re.I
)
# An empty row, a comment, or a PTS count.
NON_POINT_LINE = re.compile(rf'[\s,;|"]*(?:$|(?!{_CELL_ERROR})#|//|(?P<count>\d+)[\s,;|"]*$)')
# Replaces a line break in a quoted cell, so that each row is one line. Valid text has no NUL.
CELL_BREAK = "\0"
_UNCLOSED_QUOTE = re.compile(r'^(?:[^"\n]*+"[^"\n]*+")*+[^"\n]*+"', re.M)
_QUOTED_CELL = re.compile(r'^(?:#|//).*|(?<![^\s,;|])"(?:[^"]++|"")*+"(?![^\s,;|])', re.M)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal_comma: bool
    first_point_line: int  # zero-based
    header_line: int | None
    names: list[str]  # as the header spells them; empty without one
    sample_rows: list[list[str]]  # the cells of the first rows


def escape_cell_breaks(text: str) -> str:
    """Replace each line break inside a quoted cell by `CELL_BREAK`."""
    if '"' not in text or not _UNCLOSED_QUOTE.search(text):
        return text
    return _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", CELL_BREAK), text)


def split_cells(line: str, delimiter: str) -> list[str]:
    """The stripped cells of `line`."""
    if delimiter == WHITESPACE:
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_numeral(cell: str) -> bool:
    """Includes numbers that cannot be parsed, so that their row is rejected and not skipped."""
    return is_number(cell) or bool(_FORMATTED_NUMBER.fullmatch(cell))


def detect_layout(path: Path, text: str, has_columns: bool) -> Layout:
    """The layout of `text`. `has_columns` says that the user names the columns."""
    lines = text[:_SAMPLE_CHARACTER_COUNT].split("\n")
    lines = (lines[:-1] if len(text) > _SAMPLE_CHARACTER_COUNT else lines)[:_SAMPLE_LINE_COUNT]
    content_lines = {
        index: line for index, line in enumerate(lines) if not NON_POINT_LINE.match(line)
    }
    if not content_lines:
        raise InputError(f"{path}: is empty; it holds no points")
    last_lines = list(content_lines.values())[-20:]
    samples = {
        d: [cell for line in last_lines for cell in split_cells(line, d)] for d in _DELIMITERS
    }
    delimiter = max(
        samples, key=lambda d: (_count_numbers(samples[d]), _count_numerals(samples[d]))
    )
    rows = {index: split_cells(line, delimiter) for index, line in content_lines.items()}
    header_line, names = _find_header(lines, delimiter)
    if header_line is None:
        # A title may contain a few numbers, but is mostly text.
        point_indices = [n for n, cells in rows.items() if _is_point(cells)]
    else:
        below = {index: cells for index, cells in rows.items() if index > header_line}
        point_indices = [n for n, c in below.items() if _count_numerals(c) or _is_point(c)]
    if not point_indices:
        raise InputError(f"{path}: holds no points; expected rows of at least three numbers")
    sample_rows = [cells for index, cells in rows.items() if index >= point_indices[0]]
    title_indices = [index for index in rows if index < point_indices[0]]
    if (
        not (names or has_columns)
        and title_indices
        and len(rows[title_indices[-1]]) == len(sample_rows[0])
    ):
        index = title_indices[-1]
        raise InputError(
            f"{path}, line {index + 1}: the header {lines[index][:80]!r} does not name "
            "x, y and z; name all columns with columns=, such as columns=x,y,z,label"
        )
    decimal_comma = any("," in cell and is_number(cell) for cells in sample_rows for cell in cells)
    return Layout(delimiter, decimal_comma, point_indices[0], header_line, names, sample_rows)


def _count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _count_numerals(cells: list[str]) -> int:
    return sum(map(is_numeral, cells))


def _is_point(cells: list[str]) -> bool:
    number_count = _count_numerals(cells)
    word_count = sum(not MISSING_VALUE.fullmatch(cell) for cell in cells) - number_count
    return len(cells) > 1 and (
        not word_count or number_count >= len(AXES) or number_count > word_count
    )


def _find_header(lines: list[str], delimiter: str) -> tuple[int | None, list[str]]:
    """The last line above the points that names x, y and z, and its names."""
    header: tuple[int | None, list[str]] = (None, [])
    for index, line in enumerate(lines):
        if header[1] and _is_point(split_cells(line, delimiter)):
            break
        if not re.search("x|east", line, re.I):
            continue
        # np.savetxt writes a header as it is given, whatever separates the numbers.
        for candidate in (delimiter, *_DELIMITERS):
            names = split_cells(line.lstrip("#/ "), candidate)
            if set(AXES) <= set(canonicalize_names(names)) and not _count_numbers(names):
                header = (index, names)
                break
    return header
