"""A sum of gathering products with its batch norm, ReLU and residual, in one pass over memory."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.simd import (
    LANE_COUNT,
    load,
    load_unmasked,
    multiply_add,
    select,
    splat,
    store,
    store_unmasked,
)
from octant_cnn.ops.cpu.tiles import BLOCK_DEPTH, PANEL_WIDTH, allocate_scratch, multiply_chunk

MAX_TERM_COUNT = 3
NO_INDEX = np.empty((0, 0), np.int64)

_CHUNK_ROWS = 96  # their gathered values and their sums stay in the first-level cache
_SCALE, _BIAS = range(2)

# (R, C) values, the (M, K) rows that each result reads or `NO_INDEX`, and a (K, C, O) weight.
Operands = tuple[ndarray, ndarray, ndarray]
_EMPTY_TERM = np.empty((0, 0), np.float32), NO_INDEX, np.empty((0, 0, 0), np.float32)


@jit_helper
def _add_term(
    term: Operands, first: int, row_count: int, column_start: int, scratch: tuple[ndarray, ...]
) -> None:
    values, index, weight = term
    staged, masks, panel, sums = scratch
    for slot in range(len(weight)):
        for k in range(0, weight.shape[1], BLOCK_DEPTH):
            block = weight[slot, k : k + BLOCK_DEPTH]
            for row in range(row_count):
                source = index[np.uint64(first + row), slot] if len(index) else first + row
                for c in range(0, len(block), LANE_COUNT):
                    store_unmasked(staged, row, c, load(values, source, k + c))
            add, skip_zeros = np.bool_(True), np.bool_(False)
            multiply_chunk(
                staged, masks, row_count, block, column_start, panel, sums, add, skip_zeros
            )


@Kernel
def _compute_rows(
    part: int, part_count: int, affine: ndarray, residual: ndarray, out: ndarray, *terms: ndarray
) -> None:
    zero, width = splat(np.float32(0), LANE_COUNT), out.shape[1]
    sums = allocate_scratch(_CHUNK_ROWS, min(PANEL_WIDTH, -(-width // 64) * 64))
    staged, panel = (
        allocate_scratch(_CHUNK_ROWS, BLOCK_DEPTH),
        allocate_scratch(BLOCK_DEPTH, sums.shape[1]),
    )
    scratch = staged, np.empty(0, np.int64), panel, sums
    for chunk in range(*get_part_range(part, part_count, -(-len(out) // _CHUNK_ROWS))):
        first = chunk * _CHUNK_ROWS
        row_count = min(_CHUNK_ROWS, len(out) - first)
        for start in range(0, width, PANEL_WIDTH):
            _add_term((terms[0], terms[1], terms[2]), first, row_count, start, scratch)
            _add_term((terms[3], terms[4], terms[5]), first, row_count, start, scratch)
            _add_term((terms[6], terms[7], terms[8]), first, row_count, start, scratch)
            for row in range(row_count):
                for c in range(start, min(start + PANEL_WIDTH, width), LANE_COUNT):
                    value = load_unmasked(zero, sums, row, c - start)
                    store_unmasked(sums, row, c - start, zero)
                    value = multiply_add(value, load(affine, _SCALE, c), load(affine, _BIAS, c))
                    value = select(value < zero, zero, value)  # propagates NaN
                    if len(residual):
                        value = value + load(residual, first + row, c)
                    store(out, first + row, c, value)


def compute_linear_norm(
    terms: Sequence[Operands], affine: ndarray, residual: ndarray | None, out: ndarray
) -> None:
    """Fill (M, O) `out` with `relu(sum(terms) * affine[0] + affine[1]) + residual`."""
    padded = [*terms, *[_EMPTY_TERM] * (MAX_TERM_COUNT - len(terms))]
    arrays = (array for term in padded for array in term)
    _compute_rows(affine, out[:0] if residual is None else residual, out, *arrays)
