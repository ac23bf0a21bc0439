"""The layout of all cached arrays: records, concatenated into one `.npy` file for each field.

The files are memory-mapped, so all processes share their pages. They are few, since each mapping
holds a file descriptor, of which macOS allows 256.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from octant_cnn.data.cache import get_or_build_cache
from octant_cnn.io.npy import open_appender, open_memory_map
from octant_cnn.io.text import read_text

_INDEX_FILE = "index.json"


class Record(NamedTuple):
    """A shape, a scene or a frame. All records of a cache have the same fields and dtypes."""

    arrays: dict[str, np.ndarray]
    metadata: Any = None  # JSON values


class ArrayCache:
    """`arrays` has each field of all records, and `starts` the offset of each record within it."""

    def __init__(self, directory: Path) -> None:
        index = json.loads(read_text(directory / _INDEX_FILE))
        self.metadata: list[Any] = index["metadata"]
        self.starts = {field: np.cumsum([0, *sizes]) for field, sizes in index["sizes"].items()}
        self.arrays = {field: open_memory_map(directory / f"{field}.npy") for field in self.starts}

    def __iter__(self) -> Iterator[Record]:
        for index, metadata in enumerate(self.metadata):
            spans = {field: slice(*s[index : index + 2]) for field, s in self.starts.items()}
            yield Record({field: self.arrays[field][s] for field, s in spans.items()}, metadata)


def get_or_build_arrays(
    name: str, key: object, sources: Iterable[Path], records: Iterable[Record]
) -> ArrayCache:
    """The cached `records`, which should be lazy: they are iterated only on a cache miss.

    `get_or_build_cache` explains the other arguments.
    """
    return ArrayCache(get_or_build_cache(name, key, sources, lambda to: _write(records, to)))


def _write(records: Iterable[Record], directory: Path) -> None:
    """Holds one record in memory at a time."""
    appenders: dict[str, Callable[[np.ndarray], None]] = {}
    sizes: dict[str, list[int]] = {}
    metadata = []
    with ExitStack() as files:
        for record in records:
            for field, values in record.arrays.items():
                if field not in appenders:
                    path = directory / f"{field}.npy"
                    appenders[field] = files.enter_context(open_appender(path, values.dtype))
                appenders[field](values)
                sizes.setdefault(field, []).append(len(values))
            metadata.append(record.metadata)
    index = json.dumps({"sizes": sizes, "metadata": metadata})
    (directory / _INDEX_FILE).write_text(index, encoding="utf-8")
