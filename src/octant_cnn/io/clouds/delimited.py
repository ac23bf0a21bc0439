"""Delimited text: XYZ, CSV, PTS, TXT."""

import csv
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import NO_LABEL, Cloud
from octant_cnn.io.clouds.columns import check_column_count, infer_column_names
from octant_cnn.io.clouds.label_fields import LabelFields, convert_fields, get_field_renames
from octant_cnn.io.clouds.limits import check_declared_count, translate_parse_errors
from octant_cnn.io.clouds.names import AXES, canonicalize_names
from octant_cnn.io.clouds.rows import format_rows, write_rows
from octant_cnn.io.clouds.source import CloudSource, Fields, ReadOptions
from octant_cnn.io.clouds.text_layout import (
    CELL_BREAK,
    MISSING_VALUE,
    NON_POINT_LINE,
    WHITESPACE,
    Layout,
    detect_layout,
    escape_cell_breaks,
    is_number,
    is_numeral,
    split_cells,
)
from octant_cnn.io.text import build_encoding_error, escape_spreadsheet_cell, open_text

_CHUNK_CHARACTER_COUNT = 2_000_000
# Swapped, so that a period among decimal commas fails: it may be a thousands separator.
_SWAP_SEPARATORS = str.maketrans(",.", ".,")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


class TextSource(CloudSource):
    """The fields of a delimited text file, and its text, from which a labelled copy is made."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        with open_text(path, options.encoding) as file:
            text = file.read().removeprefix("\ufeff")
        if CELL_BREAK in text:
            raise build_encoding_error(path, options.encoding, "it has NUL characters")
        self.text, self.encoding = escape_cell_breaks(text), options.encoding
        columns = options.columns
        self.layout = layout = detect_layout(path, self.text, columns is not None)
        column_count = len(layout.sample_rows[0])
        names, notes = layout.names or list(columns or ()), list[str]()
        # Rows that end in a delimiter have an empty last cell.
        used_count = column_count - all(cells[-1] == "" for cells in layout.sample_rows)
        if layout.names and not used_count <= len(names) <= column_count + (names[-1] == ""):
            raise InputError(
                f"{path}, line {layout.first_point_line + 1}: has {used_count} values, "
                f"but the header names {len(names)}: {', '.join(names)}"
            )
        if names and len(names) != column_count and not layout.names:
            check_column_count(path, names, used_count)
        axis_columns = {i for i, n in enumerate(canonicalize_names(names) or AXES) if n in AXES}
        table, text_columns = _read_table(path, self.text, layout, axis_columns)
        if not names:
            names, notes = infer_column_names(path, list(table.T[:used_count]), options)
        self.column_names = [*names, ""][:column_count]
        canonical_names = canonicalize_names(self.column_names)
        fields: Fields = [
            (name or canonical_names[index], table[:, index])
            for index, name in enumerate(self.column_names)
            if index not in text_columns and (name or index < used_count)
        ]
        super().__init__(path, fields, notes)
        for index, example in text_columns.items():
            self.unreadable_reasons[canonical_names[index]] = (
                f"holds text such as {example!r}, expected numbers"
            )
            self.stored_names[canonical_names[index]] = self.column_names[index]
            self.text_fields[canonical_names[index]] = partial(self._read_cells, index)

    def _read_cells(self, index: int) -> Iterator[str]:
        for rows, _ in _iterate_rows(self.path, self.text, self.layout):
            for row in rows:
                cell = split_cells(row, self.layout.delimiter)[index].replace(CELL_BREAK, " ")
                yield "" if MISSING_VALUE.fullmatch(cell) else cell


def read(path: Path, options: ReadOptions) -> CloudSource:
    with translate_parse_errors(path, "text", csv.Error):
        return TextSource(path, options)


def _find_text_columns(layout: Layout, axis_columns: set[int]) -> dict[int, str]:
    """The index of each column with text in the sample rows, and an example cell."""
    return {
        index: cell
        for cells in layout.sample_rows
        for index, cell in enumerate(cells[: len(layout.sample_rows[0])])
        if index not in axis_columns and _parse_cell(cell, layout) is None
    }


def _iterate_line_chunks(text: str) -> Iterator[tuple[int, list[str]]]:
    """Chunks of lines, each with the index of its first line."""
    start = line_index = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK_CHARACTER_COUNT) + 1 or len(text)
        lines = text[start:end].removesuffix("\n").split("\n")
        yield line_index, lines
        start, line_index = end, line_index + len(lines)


def _iterate_rows(path: Path, text: str, layout: Layout) -> Iterator[tuple[list[str], list[int]]]:
    """Chunks of the lines that hold points, with their line indices."""
    line_count, row_count, declared_count = text.count("\n"), 0, 0
    for first_index, lines in _iterate_line_chunks(text):
        rows, line_indices = [], []
        for line_index, line in enumerate(lines, first_index):
            if match := NON_POINT_LINE.match(line):
                # A PTS file has a count before each scan; in other files it is a truncated row.
                if match["count"] and (declared_count or line_index < layout.first_point_line):
                    declared_count += int(match["count"])
                    check_declared_count(path, declared_count, line_count)
                    continue
                if not match["count"]:
                    continue
            if line_index >= layout.first_point_line:
                rows.append(line)
                line_indices.append(line_index)
        if rows:
            yield rows, line_indices
            row_count += len(rows)
    check_declared_count(path, declared_count, row_count)


def _read_table(
    path: Path, text: str, layout: Layout, axis_columns: set[int]
) -> tuple[np.ndarray, dict[int, str]]:
    """(N, columns) float64, and an example cell of each text column, whose values are NaN."""
    text_columns = _find_text_columns(layout, axis_columns)
    table, row_count = np.empty((text.count("\n") + 1, len(layout.sample_rows[0]))), 0
    for rows, line_indices in _iterate_rows(path, text, layout):
        chunk = table[row_count : row_count + len(rows)]
        if not _parse_regular_rows(rows, layout, text_columns, chunk):
            for index, (line_index, line) in enumerate(zip(line_indices, rows, strict=True)):
                try:
                    chunk[index] = _parse_row(line, layout, axis_columns, text_columns)
                except InputError as error:
                    line_index += sum(
                        row.count(CELL_BREAK) for row in text.split("\n", line_index)[:-1]
                    )
                    raise InputError(f"{path}, line {line_index + 1}: {error}") from None
        row_count += len(rows)
    table[:, list(text_columns)] = np.nan
    return table[:row_count], text_columns


def _parse_regular_rows(
    rows: list[str], layout: Layout, text_columns: dict[int, str], chunk: np.ndarray
) -> bool:
    """Fill `chunk` with `np.loadtxt`. Returns False if the rows need `_parse_row`."""
    if layout.decimal_comma:
        rows = [row.translate(_SWAP_SEPARATORS) for row in rows]
    ignored = {*text_columns, *(i for i, cell in enumerate(layout.sample_rows[0]) if not cell)}
    converters: dict[int | str, Callable[[str], float]] = {
        i: (lambda _: math.nan) if i in text_columns else _parse_float_or_nan for i in ignored
    }
    delimiter = None if layout.delimiter == WHITESPACE else layout.delimiter
    try:
        values = np.loadtxt(
            rows, delimiter=delimiter, comments=None, quotechar='"', converters=converters, ndmin=2
        )
    except ValueError:
        return False
    if values.shape == chunk.shape:
        chunk[:] = values
    return values.shape == chunk.shape


def _parse_float_or_nan(cell: str) -> float:
    return float(cell or "nan")


def _parse_row(
    line: str, layout: Layout, axis_columns: set[int], text_columns: dict[int, str]
) -> list[float]:
    """Adds a column to `text_columns` at its first text cell, unless it is in `axis_columns`."""
    cells, column_count = split_cells(line, layout.delimiter), len(layout.sample_rows[0])
    if len(cells) != column_count:
        hint = "; is the file truncated?" if len(cells) < column_count else ""
        raise InputError(
            f"expected {column_count} values, found {len(cells)} in {line[:80]!r}{hint}"
        )
    values = []
    for index, cell in enumerate(cells):
        value = math.nan if index in text_columns else _parse_cell(cell, layout)
        if value is None and index not in axis_columns and not is_numeral(cell):
            text_columns[index], value = cell, math.nan
        if value is None:
            example = "1234,5" if layout.decimal_comma else "1234.5"
            raise InputError(
                f"expected a number like {example} in column {index + 1}, found {cell[:40]!r}"
                + "; if it is not a coordinate, name all columns with columns="
                * (index < len(AXES) and not layout.names)
            )
        values.append(value)
    return values


def _parse_cell(cell: str, layout: Layout) -> float | None:
    if is_number(cell) and ("." if layout.decimal_comma else ",") not in cell:
        return float(cell.replace(",", "."))
    return math.nan if MISSING_VALUE.fullmatch(cell) else None


def write(cloud: Cloud, target: Path, label_fields: LabelFields) -> None:
    source, suffix = cloud.source, target.suffix.lower()
    if isinstance(source, TextSource) and suffix == source.path.suffix.lower():
        lines = _extend_lines(source, label_fields)
        with target.open(
            "w", encoding=source.encoding or "utf-8", errors="backslashreplace"
        ) as text:
            text.writelines(line.replace(CELL_BREAK, "\n") + "\n" for line in lines)
        return
    delimiter = _DELIMITERS.get(suffix, WHITESPACE)
    fields = convert_fields(cloud, _quote_names(label_fields, delimiter))
    with target.open("wb") as file:
        if suffix == ".pts":
            file.write(f"{len(cloud)}\n".encode())
        file.write(
            f"{_format_header(list(fields), delimiter, _get_comment_prefix(target))}\n".encode()
        )
        write_rows(file, fields, delimiter)


def _quote_cell(cell: str, delimiter: str) -> str:
    needs_quotes = any(character in cell for character in (delimiter, '"', CELL_BREAK))
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def _quote_names(label_fields: LabelFields, delimiter: str) -> LabelFields:
    """`label_fields` with its class names quoted and escaped as spreadsheet cells."""
    if label_fields.label_names is None:
        return label_fields
    cells = {
        c: _quote_cell(escape_spreadsheet_cell(n), delimiter)
        for c, n in label_fields.label_names.items()
    }
    return replace(label_fields, label_names=cells | {NO_LABEL: "NA"})


def _get_comment_prefix(path: Path) -> str:
    """Spreadsheets expect a bare header; programs that read XYZ files skip a comment."""
    return "" if path.suffix.lower() in _DELIMITERS else "# "


def _format_header(names: list[str], delimiter: str, prefix: str) -> str:
    return prefix + delimiter.join(_quote_cell(name, delimiter) for name in names)


def _extend_lines(source: TextSource, label_fields: LabelFields) -> Iterator[str]:
    """The original lines, so that no digit changes, with `label_fields` appended to each row."""
    layout, new_names = source.layout, get_field_renames(source, label_fields)
    names = [*(new_names.get(name, name) for name in source.column_names), *label_fields.fields]
    fields = _quote_names(label_fields, layout.delimiter).fields
    if layout.decimal_comma:
        for name in fields.keys() - {"label"}:
            cells = np.strings.replace(fields[name].astype(str), ".", ",")
            fields[name] = '"' + cells + '"' if layout.delimiter == "," else cells
    added_cells = format_rows(fields, layout.delimiter)
    for first_index, lines in _iterate_line_chunks(source.text):
        for line_index, line in enumerate(lines, first_index):
            if line_index == layout.header_line:
                prefix = line[: len(line) - len(line.lstrip("#/ "))]
                yield _format_header(names, layout.delimiter, prefix)
            elif line_index < layout.first_point_line or NON_POINT_LINE.match(line):
                yield line
            else:
                if line_index == layout.first_point_line and layout.header_line is None:
                    yield _format_header(names, layout.delimiter, _get_comment_prefix(source.path))
                yield line + layout.delimiter + next(added_cells)
