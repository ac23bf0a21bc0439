"""PTX: one or more gridded scans, each in its scanner's frame under a header with a transform."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from octant_cnn.io.clouds.limits import (
    check_declared_count,
    check_point_count,
    translate_parse_errors,
)
from octant_cnn.io.clouds.names import AXES, COLORS
from octant_cnn.io.clouds.source import CloudSource, ReadOptions, concatenate_scans
from octant_cnn.io.text import open_text

_HEADER_LINE_COUNT = 10  # columns, rows, the scanner's position and three axes, and a 4 x 4 matrix
_COLUMNS = {3: AXES, 4: (*AXES, "intensity"), 7: (*AXES, "intensity", *COLORS)}


def read(path: Path, options: ReadOptions) -> CloudSource:
    scans = []
    with translate_parse_errors(path, "PTX"), open_text(path, options.encoding) as file:
        lines = filter(str.strip, file)
        while header := list(islice(lines, _HEADER_LINE_COUNT)):
            scans.append(_read_scan(path, header, lines))
    check_point_count(path, len(scans))
    return CloudSource(path, concatenate_scans(scans))


def _read_scan(path: Path, header: list[str], lines: Iterator[str]) -> dict[str, np.ndarray]:
    if len(header) < _HEADER_LINE_COUNT:
        raise ValueError(f"a scan's header has {len(header)} lines, expected {_HEADER_LINE_COUNT}")
    declared_count, matrix = int(header[0]) * int(header[1]), np.loadtxt(header[6:], ndmin=2)
    if matrix.shape != (4, 4) or not np.allclose(matrix[:, 3], [0, 0, 0, 1], atol=1e-6):
        raise ValueError(
            "lines 7 to 10 of a scan's header must be a matrix with the translation last"
        )
    check_point_count(path, declared_count)
    first_line = next(lines, None)  # loadtxt warns of empty input
    rows = islice(chain([first_line], lines), declared_count) if first_line else None
    table = np.loadtxt(rows, ndmin=2) if rows else np.empty((0, len(AXES)))
    check_declared_count(path, declared_count, len(table))
    if table.shape[1] not in _COLUMNS:
        raise ValueError(f"its points have {table.shape[1]} values, expected 3, 4 or 7")
    xyz = table[:, : len(AXES)]
    xyz[~xyz.any(axis=1)] = np.nan  # missing returns
    xyz[:] = xyz @ matrix[:3, :3] + matrix[3, :3]
    return dict(zip(_COLUMNS[table.shape[1]], table.T, strict=True))
