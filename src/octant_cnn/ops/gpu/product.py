"""The gathering convolution: matrix products that read their rows through an index.

Features are (B, N, C), the index is (B, M, K) and the weight (K, C, O). The gathered
(B, M, K * C) tensor never exists. Sums are in float32 whatever the type.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from octant_cnn.ops.gpu.launch import launch
from octant_cnn.ops.gpu.rows import (
    add_tile,
    compute_block_indices,
    load_neighbor_rows,
    load_tile,
    store_tile,
)

# A program sums one square tile, `_STEP_BYTES` of its inner axis a step.
_TILE_SIZE, _STEP_BYTES = 64, 64
_TARGET_PROGRAM_COUNT = 1024  # several for each multiprocessor of a large GPU

_kernel = triton.jit(do_not_specialize=["rows", "targets", "count", "slots"])


@_kernel
def _gather_linear(
    features,
    weight,
    out,
    index,
    rows,
    targets,
    count,
    slots,
    channels,
    width,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    PRECISION: tl.constexpr,
):
    row, column = compute_block_indices(0, HEIGHT), compute_block_indices(1, WIDTH)
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for slot in range(slots):
        source = load_neighbor_rows(index, row, slot, rows, targets, count, slots)
        for start in range(0, channels, STEP):
            channel = start + tl.arange(0, STEP)
            weight_row = (slot * channels + channel).to(tl.int64)
            left = load_tile(features, source, row < rows, channel, channels)
            right = load_tile(weight, weight_row, channel < channels, column, width)
            total = tl.dot(left, right, total, input_precision=PRECISION)
    store_tile(out, row, row < rows, column, width, total)


@_kernel
def _features_gradient(
    gradient,
    weight,
    out,
    index,
    rows,
    targets,
    count,
    slots,
    channels,
    width,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """The grid's first axis runs over blocks of rows, and within each over the slots."""
    slot, channel = tl.program_id(0) % slots, compute_block_indices(1, WIDTH)
    row = (tl.program_id(0) // slots).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for start in range(0, width, STEP):
        column = start + tl.arange(0, STEP)
        left = load_tile(gradient, row, row < rows, column, width)
        right = load_tile(weight, slot * channels + channel, channel < channels, column, width)
        total = tl.dot(left, tl.trans(right), total, input_precision=PRECISION)
    source = load_neighbor_rows(index, row, slot, rows, targets, count, slots)
    add_tile(out, source, row < rows, channel, channels, total)


@_kernel
def _weight_gradient(
    gradient,
    features,
    out,
    index,
    rows,
    targets,
    count,
    slots,
    channels,
    width,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """The grid's first axis runs over partitions of the rows, and within each over the slots."""
    partition, slot = tl.program_id(0) // slots, tl.program_id(0) % slots
    partition_count = tl.num_programs(0) // slots
    channel, column = compute_block_indices(1, HEIGHT), compute_block_indices(2, WIDTH)
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for start in range(partition * STEP, rows, partition_count * STEP):
        row = (start + tl.arange(0, STEP)).to(tl.int64)
        source = load_neighbor_rows(index, row, slot, rows, targets, count, slots)
        left = load_tile(features, source, row < rows, channel, channels)
        right = load_tile(gradient, row, row < rows, column, width)
        total = tl.dot(tl.trans(left), right, total, input_precision=PRECISION)
    out_row = tl.program_id(0).to(tl.int64) * channels + channel
    store_tile(out, out_row, channel < channels, column, width, total)


def _count_tiles(size: int) -> int:
    return triton.cdiv(size, _TILE_SIZE)


def _multiply(
    kernel: Any, grid: tuple[int, ...], operands: tuple[Tensor, ...], index: Tensor, *sizes: int
) -> None:
    """`operands` are two factors and the result, and `sizes` are N, C and O."""
    (batch_size, targets, slots), (count, channels, width) = index.shape, sizes
    layout = batch_size * targets, targets, count, slots, channels, width
    tile = _TILE_SIZE, _TILE_SIZE, _STEP_BYTES // operands[0].element_size()
    precision = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"
    launch(kernel, grid, *operands, index, *layout, *tile, precision, num_warps=4, num_stages=3)


def gather_linear(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    (batch_size, targets, _), (_, count, channels) = index.shape, features.shape
    width = weight.shape[2]
    out = features.new_empty(batch_size, targets, width)
    grid = _count_tiles(batch_size * targets), _count_tiles(width)
    _multiply(_gather_linear, grid, (features, weight, out), index, count, channels, width)
    return out


def features_gradient(gradient: Tensor, index: Tensor, weight: Tensor, count: int) -> Tensor:
    (batch_size, targets, slots), (_, channels, width) = index.shape, weight.shape
    out = gradient.new_zeros(batch_size, count, channels, dtype=torch.float32)
    grid = _count_tiles(batch_size * targets) * slots, _count_tiles(channels)
    _multiply(_features_gradient, grid, (gradient, weight, out), index, count, channels, width)
    return out.to(gradient.dtype)


def weight_gradient(gradient: Tensor, index: Tensor, features: Tensor) -> Tensor:
    (batch_size, targets, slots), (_, count, channels) = index.shape, features.shape
    width = gradient.shape[2]
    tiles = _count_tiles(channels), _count_tiles(width)
    # A small weight has too few tiles to fill a GPU, so several programs share the rows of each.
    partition_count = triton.cdiv(_TARGET_PROGRAM_COUNT, slots * tiles[0] * tiles[1])
    partition_count = min(partition_count, _count_tiles(batch_size * targets))
    out = gradient.new_empty(partition_count, slots, channels, width, dtype=torch.float32)
    grid = partition_count * slots, *tiles
    _multiply(_weight_gradient, grid, (gradient, features, out), index, count, channels, width)
    return out.sum(dim=0).to(gradient.dtype)
