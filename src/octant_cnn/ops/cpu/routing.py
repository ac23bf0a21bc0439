"""Which rows a gathering product reads and writes.

Many points share their neighbour in a given octant. A `Routing` groups them, so that each shared
product is computed once: on real shapes that saves about half of the arithmetic.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range
from octant_cnn.ops.cpu.tape import tape

_MIN_SPLIT_ROWS, _RANGE_COUNT = 512, 16


class RowGroups(NamedTuple):
    """The rows of each group: in slot s, `rows[s, starts[s, g] : starts[s, g + 1]]`.

    `groups` holds each entry's group. Both are empty where group g is just `rows[s, g]`.
    """

    rows: ndarray
    groups: ndarray
    starts: ndarray


class Routing(NamedTuple):
    """For each slot, groups of one source row and all the target rows that read it."""

    sources: RowGroups
    targets: RowGroups
    bounds: ndarray  # (slots, clouds + 1): where each cloud's groups start


def _create_singleton_groups(rows: ndarray) -> RowGroups:
    return RowGroups(rows, *np.empty((2, len(rows), 0), np.int32))


@Kernel
def _group_by_source(
    part: int,
    part_count: int,
    index: ndarray,
    point_count: int,
    sources: ndarray,
    rows: ndarray,
    groups: ndarray,
    starts: ndarray,
    bounds: ndarray,
) -> None:
    batch_size, target_count, slot_count = index.shape
    cursor, group_of = np.empty(point_count, np.int32), np.empty(point_count, np.int32)
    for slot in range(*get_part_range(part, part_count, slot_count)):
        group = entry = 0
        for cloud in range(batch_size):
            bounds[slot, cloud] = group
            cursor[:] = 0
            for target in range(target_count):
                cursor[np.uint64(index[cloud, target, slot])] += 1
            for source in range(point_count):
                reader_count = cursor[source]
                sources[slot, group], starts[slot, group] = cloud * point_count + source, entry
                cursor[source], group_of[source] = entry, group
                group += reader_count > 0
                entry += reader_count
            for target in range(target_count):
                source_index = np.uint64(index[cloud, target, slot])
                entry_index = np.uint64(cursor[source_index])
                cursor[source_index] += 1
                rows[slot, entry_index] = cloud * target_count + target
                groups[slot, entry_index] = group_of[source_index]
        bounds[slot, batch_size], starts[slot, group] = group, entry


def _split_independent_sources(index: ndarray, point_count: int) -> ndarray:
    """The bounds of ranges of sources, such that no row of (M, slots) `index` reads two ranges.

    They take the place of clouds where several were concatenated, so that threads can share them.
    The ranges are as even as the data allows, and may be empty.
    """
    slot_count, flat = index.shape[1], index.ravel()
    highest = np.maximum.accumulate(flat)[slot_count - 1 :: slot_count]
    lowest = np.minimum.accumulate(flat[::-1])[::-1][::slot_count]
    cuts = np.concatenate([[0], lowest[1:][highest[:-1] < lowest[1:]], [point_count]])
    even_cuts = np.linspace(0, point_count, _RANGE_COUNT + 1)
    return cuts[((cuts[1:] + cuts[:-1]) / 2).searchsorted(even_cuts)].astype(np.int32)


def build_routing(index: Tensor, point_count: int) -> Routing:
    """The routing of (B, M, slots) indices into clouds of `point_count` points."""
    batch_size, target_count, slot_count = index.shape
    sources, starts = np.empty((2, slot_count, batch_size * point_count + 1), np.int32)
    rows, groups = np.empty((2, slot_count, batch_size * target_count), np.int32)
    bounds = np.empty((slot_count, batch_size + 1), np.int32)
    _group_by_source(index.contiguous(), point_count, sources, rows, groups, starts, bounds)
    # A replay runs only the kernels, and so would keep the ranges of the recorded cloud.
    if batch_size == 1 and target_count >= _MIN_SPLIT_ROWS and tape.steps is None:
        cuts = _split_independent_sources(index[0].numpy(), point_count)
        if (cuts % point_count).any():
            slots = zip(sources, bounds[:, 1], strict=True)
            bounds = np.array([s[:count].searchsorted(cuts) for s, count in slots], np.int32)
    return Routing(_create_singleton_groups(sources), RowGroups(rows, groups, starts), bounds)


@lru_cache(maxsize=32)
def get_identity_routing(row_count: int) -> Routing:
    """The routing of an ordinary product, with runs of rows in place of clouds."""
    row_groups = _create_singleton_groups(np.arange(row_count, dtype=np.int32)[None])
    return Routing(
        row_groups,
        row_groups,
        np.append(np.arange(0, row_count, 48), row_count).astype(np.int32)[None],
    )
