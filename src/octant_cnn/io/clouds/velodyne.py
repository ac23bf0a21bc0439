"""KITTI's `.bin` scans: rows of float32 without a header."""

from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.limits import check_point_count
from octant_cnn.io.clouds.names import AXES
from octant_cnn.io.clouds.source import CloudSource, ReadOptions, are_integers

_KITTI_COLUMNS = (*AXES, "intensity")
_NUSCENES_COLUMNS = (*_KITTI_COLUMNS, "ring")
_COLUMN_COUNTS = range(3, 11)
_BLOCK_SIZE, _SAMPLED_BLOCK_COUNT = 2520, 4  # a block is a multiple of each of _COLUMN_COUNTS
_SIGNIFICANT_SCORE = 60  # chance gives about twice the column count


def read(path: Path, options: ReadOptions) -> CloudSource:
    columns = options.columns or (
        _NUSCENES_COLUMNS if path.name.endswith(".pcd.bin") else _KITTI_COLUMNS
    )
    with path.open("rb") as file:
        if file.read(3) == b"CCB":
            raise InputError(f"{path}: is CloudCompare's own format; export it as LAS or PLY")
    size = path.stat().st_size
    point_count, remainder = divmod(size, 4 * len(columns))
    if remainder:
        raise InputError(
            f"{path}: is truncated, or has other columns than {','.join(columns)}: its {size:,} "
            f"bytes are not a multiple of {len(columns)} float32 values; "
            "columns= names them"
        )
    check_point_count(path, point_count)
    table = np.fromfile(path, "<f4").reshape(point_count, -1)
    if other_count := _find_other_column_count(table, is_stated=bool(options.columns)):
        raise InputError(
            f"{path}: its values fit rows of {other_count} float32 columns better than "
            f"{','.join(columns)}; name all columns with columns="
        )
    return CloudSource(path, list(zip(columns, table.T, strict=True)))


def _find_other_column_count(table: np.ndarray, is_stated: bool) -> int | None:
    """A row length that explains the values clearly better than that of `table`, if any.

    The file has no header, but its columns differ in distribution. With a wrong row length, each
    column is a mixture of the true ones, and they differ less.
    """
    values, assumed_count = table.ravel(), table.shape[1]
    candidates = [count for count in _COLUMN_COUNTS if values.size % count == 0]
    if is_stated:  # stated rows may alternate, as dual returns do
        candidates = [count for count in candidates if count % assumed_count]
    if assumed_count not in _COLUMN_COUNTS or not candidates:
        return None
    if block_count := values.size // _BLOCK_SIZE:
        blocks = values[: block_count * _BLOCK_SIZE].reshape(block_count, -1)
        values = blocks[:: -(-block_count // _SAMPLED_BLOCK_COUNT)].ravel()
    values = np.where(np.isfinite(values), values, 0)
    ranks = [np.searchsorted(np.sort(key), key) for key in (values, np.abs(values))]
    scores = {count: _compute_period_score(ranks, count) for count in {*candidates, assumed_count}}
    for count in sorted(candidates, key=lambda count: 5 * count - scores[count]):
        if scores[count] > 1.05 * scores[assumed_count] + _SIGNIFICANT_SCORE:
            return count
    if is_stated or len(AXES) not in candidates or len(table) < _SIGNIFICANT_SCORE:
        return None
    # In a cube of bare coordinates no columns differ, but an intensity would.
    last = values[assumed_count - 1 :: assumed_count]
    is_intensity = are_integers(last, 0) or 0 <= last.min() <= last.max() <= 1
    return None if is_intensity or scores[assumed_count] > _SIGNIFICANT_SCORE else len(AXES)


def _compute_period_score(rankings: list[np.ndarray], period: int) -> float:
    """The sum of the Kruskal-Wallis statistics for the columns of rows of `period` values."""
    score = 0.0
    for ranks in rankings:
        table = ranks[: len(ranks) // period * period].reshape(-1, period)
        if table.size:
            score += table.size * table.mean(axis=0).var() / (table.var() or 1)
    return score
