"""The inner loops of every matrix product, on blocks that stay in the first-level cache.

After a ReLU, half of a product's left side is zero. Where the right side is wide enough, those
terms are skipped. Both loops add the others in the same order, and so give the same bits.
"""

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from octant_cnn.ops.cpu.launch import get_part_range, jit_helper
from octant_cnn.ops.cpu.simd import (
    HAS_AVX512,
    LANE_COUNT,
    count_bits,
    load,
    load_unmasked,
    mask_to_bits,
    multiply_add,
    select,
    splat,
    store_unmasked,
)

BLOCK_DEPTH = 64  # terms that one pass adds to each sum, with a bit each in a mask
CHUNK_ROWS = 288  # rows multiplied by one packed panel of weights
# A panel's row fills eight registers, enough to hide the latency of a multiply-add.
PANEL_WIDTH = 128 if HAS_AVX512 else 64
# Six rows of a tile fill the registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
_TILE_WIDTH, _NARROW_TILE_WIDTH = (64, 32) if HAS_AVX512 else (16, 16)
_MAX_SPARSE_DENSITY = 0.75  # above this fraction of nonzero terms, skipping is slower


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def allocate_scratch(row_count: int, column_count: int) -> ndarray:
    """Zeros whose rows start on cache lines, given a multiple of LANE_COUNT columns."""
    flat = np.zeros(row_count * column_count + LANE_COUNT, np.float32)
    padding = -np.int64(flat.ctypes.data) % 64 // 4
    return flat[padding : padding + row_count * column_count].reshape(row_count, column_count)


@jit_helper
def _multiply_dense(
    zero: ndarray,
    lane_count: int,
    left: ndarray,
    row_count: int,
    depth: int,
    panel: ndarray,
    width: int,
    out: ndarray,
    add: bool,
) -> None:
    last = row_count - 1
    for r0 in range(0, row_count, 6):
        # A short last tile repeats its last row, which costs less than a second loop.
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
        for column_start in range(0, width, lane_count):
            s0 = s1 = s2 = s3 = s4 = s5 = zero
            if add:
                s0 = load_unmasked(zero, out, r0, column_start)
                s1 = load_unmasked(zero, out, r1, column_start)
                s2 = load_unmasked(zero, out, r2, column_start)
                s3 = load_unmasked(zero, out, r3, column_start)
                s4 = load_unmasked(zero, out, r4, column_start)
                s5 = load_unmasked(zero, out, r5, column_start)
            for k in range(depth):
                weights = load_unmasked(zero, panel, k, column_start)
                s0 = multiply_add(weights, left[np.uint64(r0), k], s0)
                s1 = multiply_add(weights, left[np.uint64(r1), k], s1)
                s2 = multiply_add(weights, left[np.uint64(r2), k], s2)
                s3 = multiply_add(weights, left[np.uint64(r3), k], s3)
                s4 = multiply_add(weights, left[np.uint64(r4), k], s4)
                s5 = multiply_add(weights, left[np.uint64(r5), k], s5)
            store_unmasked(out, r0, column_start, s0)
            store_unmasked(out, r1, column_start, s1)
            store_unmasked(out, r2, column_start, s2)
            store_unmasked(out, r3, column_start, s3)
            store_unmasked(out, r4, column_start, s4)
            store_unmasked(out, r5, column_start, s5)


@jit_helper
def _multiply_sparse(
    left: ndarray, masks: ndarray, row_count: int, panel: ndarray, out: ndarray, add: bool
) -> None:
    zero = splat(np.float32(0), PANEL_WIDTH)
    for row in range(row_count):
        sums, terms = load_unmasked(zero, out, row, 0) if add else zero, masks[row]
        while terms:
            k = trailing_zeros(terms)
            terms &= terms - 1
            sums = multiply_add(load_unmasked(zero, panel, k, 0), left[row, np.uint64(k)], sums)
        store_unmasked(out, row, 0, sums)


@jit_helper
def multiply(
    left: ndarray,
    masks: ndarray,
    row_count: int,
    depth: int,
    panel: ndarray,
    width: int,
    out: ndarray,
    add: bool,
    skip_zeros: bool,
) -> None:
    """Write or `add` `left[:row_count, :depth] @ panel[:, :width]` to `out[:row_count]`.

    With `skip_zeros`, each row's mask has a bit for every nonzero value.
    """
    if skip_zeros and width > PANEL_WIDTH - LANE_COUNT:
        _multiply_sparse(left, masks, row_count, panel, out, add)
    elif _TILE_WIDTH > _NARROW_TILE_WIDTH and width > _NARROW_TILE_WIDTH:
        _multiply_dense(
            splat(np.float32(0), _TILE_WIDTH),
            _TILE_WIDTH,
            left,
            row_count,
            depth,
            panel,
            width,
            out,
            add,
        )
    else:
        zero = splat(np.float32(0), _NARROW_TILE_WIDTH)
        _multiply_dense(zero, _NARROW_TILE_WIDTH, left, row_count, depth, panel, width, out, add)


@jit_helper
def compute_row_masks(staged: ndarray, row_count: int, depth: int, masks: ndarray) -> bool:
    """Fill the masks of a staged chunk, and return whether skipping zeros is faster."""
    zero, terms = splat(np.float32(0), BLOCK_DEPTH), 0
    for k in range(0, depth, BLOCK_DEPTH):
        valid_bits = -1 if depth - k >= BLOCK_DEPTH else (1 << depth - k) - 1
        for row in range(k // BLOCK_DEPTH * row_count, (k // BLOCK_DEPTH + 1) * row_count):
            masks[np.uint64(row)] = bits = (
                mask_to_bits(load_unmasked(zero, staged, row, 0) != 0) & valid_bits
            )
            terms += count_bits(bits)
    return terms < _MAX_SPARSE_DENSITY * row_count * depth


@jit_helper
def compute_column_masks(
    block: ndarray, row_count: int, column_count: int, halves: ndarray, masks: ndarray
) -> bool:
    """As `compute_row_masks`, transposed. `halves` is (2, BLOCK_DEPTH) uint32 scratch space."""
    zero, terms = splat(np.float32(0), LANE_COUNT), 0
    for c in range(0, column_count, LANE_COUNT):
        for half in range(2):  # AVX2 is slow on 64-bit lanes
            bits = splat(np.uint32(0), LANE_COUNT)
            for row in range(32 * half, min(32 * half + 32, row_count)):
                bits = select(load_unmasked(zero, block, row, c) != 0, bits | 1 << row % 32, bits)
            store_unmasked(halves, half, c, bits)
    for c in range(column_count):
        masks[c] = np.int64(halves[0, c]) | np.int64(halves[1, c]) << 32
        terms += count_bits(masks[c])
    return terms < _MAX_SPARSE_DENSITY * row_count * column_count


@jit_helper
def multiply_chunk(
    staged: ndarray,
    masks: ndarray,
    row_count: int,
    weight: ndarray,
    column_start: int,
    panel: ndarray,
    out: ndarray,
    add: bool,
    skip_zeros: bool,
) -> None:
    """Write or `add` a staged chunk times one panel of `weight`, from `column_start`, to `out`.

    The chunk's columns lie in blocks of BLOCK_DEPTH, one below the other.
    """
    width = min(PANEL_WIDTH, weight.shape[1] - column_start)
    for k in range(0, len(weight), BLOCK_DEPTH):
        depth, top = min(BLOCK_DEPTH, len(weight) - k), k // BLOCK_DEPTH * row_count
        for row in range(depth):
            for c in range(0, width, LANE_COUNT):
                store_unmasked(panel, row, c, load(weight, k + row, column_start + c))
        multiply(
            staged[top:], masks[top:], row_count, depth, panel, width, out, add or k > 0, skip_zeros
        )


@jit_helper
def can_read_in_place(values: ndarray, last: int) -> bool:
    """Whether the rows before `last` can be multiplied and masked without a copy."""
    return values.shape[1] <= BLOCK_DEPTH and last * values.shape[1] + BLOCK_DEPTH <= values.size


@jit_helper
def can_write_in_place(column_count: int) -> bool:
    """Whether the tiles fill rows of this length exactly."""
    return column_count <= PANEL_WIDTH and (
        column_count == _NARROW_TILE_WIDTH or column_count % _TILE_WIDTH == 0
    )


@jit_helper
def get_thread_block(
    part: int, part_count: int, unit_count: int, column_count: int
) -> tuple[int, int, int, int]:
    """A thread's range of units and of columns. Columns are split only if units are too few."""
    unit_part_count = min(part_count, unit_count)
    column_part_count = part_count // unit_part_count
    first, last = get_part_range(part % unit_part_count, unit_part_count, unit_count)
    left, right = get_part_range(
        part // unit_part_count, column_part_count, -(-column_count // PANEL_WIDTH)
    )
    if part >= unit_part_count * column_part_count or left == right:
        last = first
    return first, last, left * PANEL_WIDTH, right * PANEL_WIDTH
