"""Addressing features, which the kernels see as a matrix with the rows of all clouds."""

import triton
import triton.language as tl


@triton.jit
def compute_block_indices(axis: tl.constexpr, SIZE: tl.constexpr):
    """This program's indices along an axis of the grid, as int64, since offsets can pass 2^31."""
    return tl.program_id(axis).to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def load_neighbor_rows(index, row, slot, rows, targets, count, slots):
    """The rows of (B * count, C) that `index`, (B * targets, slots), names at `row` and `slot`."""
    return row // targets * count + tl.load(index + row * slots + slot, row < rows, 0)


@triton.jit
def load_tile(matrix, row, row_present, column, width):
    present = row_present[:, None] & (column < width)[None, :]
    return tl.load(matrix + row[:, None] * width + column[None, :], present, 0.0)


@triton.jit
def store_tile(matrix, row, row_present, column, width, tile):
    present = row_present[:, None] & (column < width)[None, :]
    at = matrix + row[:, None] * width + column[None, :]
    tl.store(at, tile.to(matrix.dtype.element_ty), present)


@triton.jit
def add_tile(matrix, row, row_present, column, width, tile):
    """Several programs, and several rows of one tile, may add to the same row."""
    present = row_present[:, None] & (column < width)[None, :]
    tl.atomic_add(matrix + row[:, None] * width + column[None, :], tile, present, sem="relaxed")
