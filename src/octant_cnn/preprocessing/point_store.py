"""The points of a scan in temporary files, indexed by grid cell so that any region can be read."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np

from octant_cnn.preprocessing.ordering import shift_to_origin

_MAX_MEMORY_BYTES = 32 << 20  # of each file; a smaller scan never reaches the disk
_MAX_CELL = 2**30
_ROW_KEY = 4 * _MAX_CELL


class _Chunk(NamedTuple):
    """Rows from `start`. Once sorted, the cell `keys[i]` has `starts[i]` to `starts[i + 1]`."""

    start: int
    stop: int
    is_context: bool
    keys: np.ndarray = np.empty(0, np.int64)
    starts: np.ndarray = np.empty(0, np.int64)


class _Table:
    """A temporary file of rows. A memory map would count the whole file as resident memory."""

    def __init__(self, file: IO[bytes], dtype: type, width: int) -> None:
        self._file, self._dtype, self._width = file, np.dtype(dtype), width

    def write(self, start: int, rows: np.ndarray) -> None:
        self._file.seek(start * self._width * self._dtype.itemsize)
        self._file.write(np.ascontiguousarray(rows, self._dtype).ravel().data)

    def read(self, spans: list[tuple[int, int]]) -> np.ndarray:
        rows = np.empty((sum(stop - start for start, stop in spans), self._width), self._dtype)
        offset = 0
        for start, stop in spans:
            self._file.seek(start * self._width * self._dtype.itemsize)
            self._file.readinto(rows[offset : offset + stop - start].ravel().data)  # type: ignore[attr-defined]
            offset += stop - start
        return rows


class PointStore(ExitStack):
    """Append chunks, call `build_index`, and then read rectangles of cells and write their results.

    Context points are read like any other, but have no results.
    """

    def __init__(self, channel_count: int, result_count: int) -> None:
        super().__init__()
        self._xyz, self._channels, self._orders, self._results = (
            _Table(self.enter_context(SpooledTemporaryFile(_MAX_MEMORY_BYTES)), *layout)  # noqa: SIM115
            for layout in (
                (np.float64, 3),
                (np.float32, channel_count),
                (np.int32, 1),
                (np.float32, result_count),
            )
        )
        self._chunks: list[_Chunk] = []
        self.low, self.high = np.full((2, 3), [[np.inf], [-np.inf]])
        """The corners of the points that are not context."""
        self.point_count = 0

    @property
    def row_count(self) -> int:
        """The number of points, with those of the context."""
        return self._chunks[-1].stop if self._chunks else 0

    def append(self, xyz: np.ndarray, channels: np.ndarray, *, is_context: bool = False) -> None:
        """Add a chunk of finite (N, 3) `xyz` and (N, C) `channels`. N may be 0."""
        start = self.row_count
        self._chunks.append(_Chunk(start, start + len(xyz), is_context))
        self._xyz.write(start, xyz)
        self._channels.write(start, channels)
        if len(xyz) and not is_context:
            self.low = np.minimum(self.low, [column.min() for column in xyz.T])
            self.high = np.maximum(self.high, [column.max() for column in xyz.T])
            self.point_count += len(xyz)

    def build_index(
        self, voxel_size: float, cell_side: int, calibrate: Callable[[np.ndarray], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert the points to voxels from `low`, and sort them into cells of `cell_side` voxels.

        `calibrate` modifies the channels of the points that are not context. Returns the (K, 2)
        cells of those points, and their (K,) point counts.
        """
        for index, chunk in enumerate(self._chunks):
            span = [(chunk.start, chunk.stop)]
            xyz, channels = self._xyz.read(span), self._channels.read(span)
            xyz = shift_to_origin(xyz, cell_side * voxel_size, self.low) / voxel_size
            if not chunk.is_context:
                calibrate(channels)
            x, y = (
                np.floor(xyz[:, a] / cell_side).clip(-_MAX_CELL, _MAX_CELL).astype(np.int64)
                for a in (0, 1)
            )
            keys = _compute_cell_keys(x, y)
            order = keys.argsort()
            keys = keys[order]
            starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
            self._xyz.write(chunk.start, xyz.take(order, axis=0))
            self._channels.write(chunk.start, channels.take(order, axis=0))
            self._orders.write(chunk.start, order)
            self._chunks[index] = chunk._replace(
                keys=keys[starts], starts=chunk.start + np.append(starts, len(keys))
            )
        own_chunks = [chunk for chunk in self._chunks if not chunk.is_context]
        keys, inverse = np.unique(np.concatenate([c.keys for c in own_chunks]), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate([np.diff(c.starts) for c in own_chunks]))
        return np.column_stack(np.divmod(keys, _ROW_KEY)) - [0, _MAX_CELL], counts

    def find_spans(
        self, low: np.ndarray, high: np.ndarray, *, is_context: bool = False
    ) -> list[tuple[int, int]]:
        """The row ranges of the cells from (2,) `low` to `high` inclusive."""
        x, spans = np.arange(low[0], high[0] + 1), list[tuple[int, int]]()
        bounds = _compute_cell_keys(x, np.array([[low[1]], [high[1] + 1]]))
        for chunk in self._chunks:
            if chunk.is_context == is_context:
                starts, stops = chunk.starts[chunk.keys.searchsorted(bounds)]
                spans += zip(
                    starts[starts < stops].tolist(), stops[starts < stops].tolist(), strict=True
                )
        return spans

    def read_points(self, spans: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) float64 positions in voxels, and (N, C) channels."""
        return self._xyz.read(spans), self._channels.read(spans)

    def write_results(self, spans: list[tuple[int, int]], results: np.ndarray) -> None:
        offset = 0
        for start, stop in spans:
            self._results.write(start, results[offset : offset + stop - start])
            offset += stop - start

    def iterate_results(self) -> Iterator[np.ndarray]:
        """The results of each chunk that is not context, in the order in which it was appended."""
        for chunk in self._chunks:
            if not chunk.is_context:
                span = [(chunk.start, chunk.stop)]
                inverse = np.empty(chunk.stop - chunk.start, np.int64)
                inverse[self._orders.read(span)[:, 0]] = np.arange(len(inverse))
                yield self._results.read(span).take(inverse, axis=0)


def _compute_cell_keys(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x * _ROW_KEY + (y + _MAX_CELL)
