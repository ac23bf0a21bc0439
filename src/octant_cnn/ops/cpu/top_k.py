"""The columns of the k largest values in each row of a matrix.

The k-th largest of a few partial maxima bounds the k-th largest value from below. Only the values
that reach this bound, usually about 1.5 k, are then ranked.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.simd import (
    LANE_COUNT,
    count_bits,
    load_unmasked,
    mask_to_bits,
    maximum,
    splat,
    store_unmasked,
)


@jit_helper
def _count_greater(values: ndarray, count: int, value: float) -> int:
    """Among the first `count` of the (1, N) `values`, which are padded to whole vectors."""
    total, vector = 0, splat(value, LANE_COUNT)
    for start in range(0, count, LANE_COUNT):
        total += count_bits(mask_to_bits(load_unmasked(vector, values, 0, start) > vector))
    return total


@jit_helper
def _compute_bound(scores: ndarray, row: int, k: int, maxima: ndarray) -> np.float32:
    group_count, lowest = maxima.shape[1], splat(np.float32(-np.inf), LANE_COUNT)
    for group in range(0, group_count, LANE_COUNT):
        best = lowest
        for start in range(group, scores.shape[1] - LANE_COUNT + 1, group_count):
            best = maximum(load_unmasked(lowest, scores, row, start), best)
        store_unmasked(maxima, 0, group, best)
    bound = np.float32(np.inf)
    for group in range(group_count):
        value = maxima[0, group]
        bound = min(bound, value if _count_greater(maxima, group_count, value) < k else bound)
    return bound


@jit_helper
def _collect_candidates(
    scores: ndarray, row: int, bound: np.float32, values: ndarray, columns: ndarray
) -> int:
    count, bounds, column_count = 0, splat(bound, LANE_COUNT), scores.shape[1]
    vector_end = column_count - column_count % LANE_COUNT
    for start in range(0, vector_end, LANE_COUNT):
        bits = mask_to_bits(bounds <= load_unmasked(bounds, scores, row, start))
        while bits:
            columns[count] = start + count_bits((bits & -bits) - 1)
            bits &= bits - 1
            count += 1
    for column in range(vector_end, column_count):
        columns[count] = column
        count += 1
    for candidate in range(count):
        values[0, candidate] = scores[row, np.uint64(columns[candidate])]
    store_unmasked(values, 0, count, splat(np.float32(-np.inf), LANE_COUNT))
    return count


@Kernel
def _select_top_k(part: int, part_count: int, scores: ndarray, out: ndarray) -> None:
    k, column_count = out.shape[1], scores.shape[1]
    maxima = np.empty((1, (3 * k // 2 // LANE_COUNT + 1) * LANE_COUNT), np.float32)
    values = np.empty((1, column_count + LANE_COUNT), np.float32)
    columns, tie_counts = np.empty(column_count, np.int64), np.empty(column_count, np.int64)
    for row in range(*get_part_range(part, part_count, len(scores))):
        bound = _compute_bound(scores, row, k, maxima)
        count = _collect_candidates(scores, row, bound, values, columns)
        tie_counts[:count] = 0
        out[row] = 0  # NaN can leave fewer than k candidates
        for candidate in range(count):
            greater_count = np.uint64(_count_greater(values, count, values[0, candidate]))
            rank = np.int64(greater_count) + tie_counts[greater_count]
            tie_counts[greater_count] += 1
            if rank < k:
                out[row, rank] = columns[candidate]


def select_top_k(scores: Tensor, k: int) -> Tensor:
    """(..., N) float32 -> (..., k), largest first. The lowest column wins a tie."""
    out = torch.empty(*scores.shape[:-1], k, dtype=torch.int64)
    _select_top_k(scores.reshape(-1, scores.shape[-1]), out.view(-1, k))
    return out
