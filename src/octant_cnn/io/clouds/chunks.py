"""Reading a large LAS or LAZ file as a series of clouds, in bounded memory."""

import os
import weakref
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.formats import LAS_SUFFIXES, get_format_module
from octant_cnn.io.clouds.label_files import find_label_file
from octant_cnn.io.clouds.reading import (
    build_cloud,
    check_cloud_file,
    read_cloud,
    translate_cloud_errors,
)

MAX_WHOLE_POINT_COUNT = 3_000_000  # a file up to this size is decoded once, and kept in memory
CHUNK_POINT_COUNT = 1_000_000


class _LasChunks:
    """Keeps the point records in a temporary file, so that each is decoded only once."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self._path, self._options = path, options
        self._sources = get_format_module(path).iterate_sources(path, CHUNK_POINT_COUNT)
        self._file, self._offsets = TemporaryFile(), list[int]()  # noqa: SIM115
        self._header: Any = None
        weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[Cloud]:
        for index in count():
            if index < len(self._offsets):
                self._file.seek(self._offsets[index])
                records = np.load(self._file)
                source = get_format_module(self._path).build_source(
                    self._path, self._header, records
                )
            else:
                with translate_cloud_errors(self._path):
                    if (source := next(self._sources, None)) is None:
                        return
                self._header = source.header
                self._offsets.append(self._file.seek(0, os.SEEK_END))
                np.save(self._file, source.records)
            yield build_cloud(source, **self._options)


def read_chunks(
    path: Path, *, columns: Any = None, encoding: str | None = None, **options: Any
) -> Iterable[Cloud]:
    """The consecutive parts of a scan, which can be iterated repeatedly. See `read_cloud`.

    Only LAS and LAZ files in Cartesian coordinates have several, since the projection of other
    coordinates depends on all points.
    """
    if path.suffix.lower() in LAS_SUFFIXES and not find_label_file(path):
        check_cloud_file(path)
        with translate_cloud_errors(path):
            header = get_format_module(path).read_header(path)
        if header.point_count > MAX_WHOLE_POINT_COUNT:
            chunks = _LasChunks(path, options)
            if next(iter(chunks)).units.kind == "cartesian":
                return chunks
    return [read_cloud(path, columns=columns, encoding=encoding, **options)]
