"""The maximum and the weighted sum of gathered rows. Sums are in float32 whatever the type."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from octant_cnn.ops.gpu.launch import choose_block_size, launch
from octant_cnn.ops.gpu.rows import (
    add_tile,
    compute_block_indices,
    load_neighbor_rows,
    load_tile,
    store_tile,
)

_ROWS, _CHANNELS = tl.constexpr(16), tl.constexpr(64)
_SLOT_BITS = tl.constexpr(2**32 - 1)
_NO_KEY = tl.constexpr(-(2**63) + 1)


@triton.jit
def _compute_rank_keys(values, slot):
    """Keys whose greatest is torch's `argmax`: NaN above all, -0 equal to 0, the first on a tie."""
    bits = values.to(tl.float32).to(tl.int32, bitcast=True)
    magnitude = bits & 0x7FFFFFFF
    rank = tl.where(magnitude > 0x7F800000, 0x7FFFFFFF, tl.where(bits < 0, -magnitude, magnitude))
    return (rank.to(tl.int64) << 32) | (slot.to(tl.int64) ^ _SLOT_BITS)


@triton.jit(do_not_specialize=["targets", "count", "slots"])
def _gather_max(
    features,
    index,
    max_values,
    argmax_indices,
    targets,
    count,
    slots,
    channels,
    SLOTS: tl.constexpr,
):
    """A program for each group, since one group can be a whole cloud."""
    row, channel = tl.program_id(0).to(tl.int64), compute_block_indices(1, _CHANNELS)
    features += row // targets * count * channels
    index += row * slots
    best = tl.full((SLOTS, _CHANNELS), _NO_KEY, tl.int64)
    for start in range(0, slots, SLOTS):
        slot = start + tl.arange(0, SLOTS)
        member = tl.load(index + slot, slot < slots, 0)
        keys = _compute_rank_keys(
            load_tile(features, member, slot < slots, channel, channels), slot[:, None]
        )
        best = tl.where((slot < slots)[:, None], tl.maximum(best, keys), best)
    present = channel < channels
    argmax_index = tl.load(index + ((tl.max(best, axis=0) & _SLOT_BITS) ^ _SLOT_BITS), present, 0)
    max_value = tl.load(features + argmax_index * channels + channel, present)
    tl.store(max_values + row * channels + channel, max_value, present)
    tl.store(argmax_indices + row * channels + channel, argmax_index.to(tl.int32), present)


@triton.jit(do_not_specialize=["rows", "targets", "count"])
def _gather_max_gradient(gradient, argmax_indices, total, rows, targets, count, channels):
    row, channel = compute_block_indices(0, _ROWS), compute_block_indices(1, _CHANNELS)
    present = (row < rows)[:, None] & (channel < channels)[None, :]
    at = row[:, None] * channels + channel[None, :]
    source = (row // targets * count)[:, None] + tl.load(argmax_indices + at, present, 0)
    incoming = tl.load(gradient + at, present, 0.0).to(tl.float32)
    tl.atomic_add(total + source * channels + channel[None, :], incoming, present, sem="relaxed")


@triton.jit(do_not_specialize=["rows", "targets", "count", "slots"])
def _gather_sum(features, index, weight, sums, rows, targets, count, slots, channels):
    row, channel = compute_block_indices(0, _ROWS), compute_block_indices(1, _CHANNELS)
    total = tl.zeros((_ROWS, _CHANNELS), tl.float32)
    for slot in range(slots):
        source = load_neighbor_rows(index, row, slot, rows, targets, count, slots)
        factor = tl.load(weight + row * slots + slot, row < rows, 0.0).to(tl.float32)
        values = load_tile(features, source, row < rows, channel, channels)
        total += values.to(tl.float32) * factor[:, None]
    store_tile(sums, row, row < rows, channel, channels, total)


@triton.jit(do_not_specialize=["rows", "targets", "count", "slots"])
def _gather_sum_gradient(gradient, index, weight, total, rows, targets, count, slots, channels):
    row, channel = compute_block_indices(0, _ROWS), compute_block_indices(1, _CHANNELS)
    values = load_tile(gradient, row, row < rows, channel, channels).to(tl.float32)
    for slot in range(slots):
        source = load_neighbor_rows(index, row, slot, rows, targets, count, slots)
        factor = tl.load(weight + row * slots + slot, row < rows, 0.0).to(tl.float32)
        add_tile(total, source, row < rows, channel, channels, values * factor[:, None])


def _compute_grid(rows: int, channels: int) -> tuple[int, int]:
    return triton.cdiv(rows, _ROWS.value), triton.cdiv(channels, _CHANNELS.value)


def gather_max(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, M, C) maxima, and the points that they come from."""
    (batch_size, targets, slots), (_, count, channels) = index.shape, features.shape
    max_values = features.new_empty(batch_size, targets, channels)
    argmax_indices = torch.empty_like(max_values, dtype=torch.int32)
    grid = batch_size * targets, triton.cdiv(channels, _CHANNELS.value)
    sizes = targets, count, slots, channels, choose_block_size(slots, 8, 32)
    launch(_gather_max, grid, features, index, max_values, argmax_indices, *sizes)
    return max_values, argmax_indices


def gather_max_gradient(gradient: Tensor, argmax_indices: Tensor, count: int) -> Tensor:
    batch_size, targets, channels = gradient.shape
    total = gradient.new_zeros(batch_size, count, channels, dtype=torch.float32)
    sizes = (rows := batch_size * targets), targets, count, channels
    launch(
        _gather_max_gradient, _compute_grid(rows, channels), gradient, argmax_indices, total, *sizes
    )
    return total.to(gradient.dtype)


def gather_sum(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    (batch_size, targets, slots), (_, count, channels) = index.shape, features.shape
    sums = features.new_empty(batch_size, targets, channels)
    sizes = (rows := batch_size * targets), targets, count, slots, channels
    launch(_gather_sum, _compute_grid(rows, channels), features, index, weight, sums, *sizes)
    return sums


def gather_sum_gradient(gradient: Tensor, index: Tensor, weight: Tensor, count: int) -> Tensor:
    (batch_size, targets, slots), channels = index.shape, gradient.shape[2]
    total = gradient.new_zeros(batch_size, count, channels, dtype=torch.float32)
    sizes = (rows := batch_size * targets), targets, count, slots, channels
    launch(
        _gather_sum_gradient, _compute_grid(rows, channels), gradient, index, weight, total, *sizes
    )
    return total.to(gradient.dtype)
