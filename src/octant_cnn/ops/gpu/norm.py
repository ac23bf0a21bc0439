"""Batch norm and ReLU in training, in two passes forward and two backward.

A program covers one partition of the rows and one block of channels. The first pass stores each
partition's sums, and every program of the second pass reduces them, so there are no atomics.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from octant_cnn.ops.gpu.launch import launch
from octant_cnn.ops.gpu.rows import compute_block_indices, load_tile, store_tile

_ROWS, _CHANNELS, _MAX_PARTITIONS = tl.constexpr(64), tl.constexpr(32), tl.constexpr(128)
_TARGET_PROGRAM_COUNT = 512

_kernel = triton.jit(do_not_specialize=["rows"])


@triton.jit
def _load_vector(vector, channel, channels):
    return tl.load(vector + channel, channel < channels, 0.0).to(tl.float32)


@triton.jit
def _store_sums(sums, channel, channels, first, second):
    """`sums` is (partitions, 2, channels)."""
    address = sums + 2 * tl.program_id(0) * channels + channel
    tl.store(address, tl.sum(first, axis=0), channel < channels)
    tl.store(address + channels, tl.sum(second, axis=0), channel < channels)


@triton.jit
def _reduce_sums(sums, channel, channels):
    partition = tl.arange(0, _MAX_PARTITIONS)
    present = partition < tl.num_programs(0)
    first = load_tile(sums, 2 * partition, present, channel, channels)
    second = load_tile(sums, 2 * partition + 1, present, channel, channels)
    return tl.sum(first, axis=0), tl.sum(second, axis=0)


@_kernel
def _sum_values(values, sums, rows, channels):
    """Sums are relative to the first row, so that the variance does not cancel."""
    channel = compute_block_indices(1, _CHANNELS)
    shift = _load_vector(values, channel, channels)
    first = tl.zeros((_ROWS, _CHANNELS), tl.float32)
    second = tl.zeros((_ROWS, _CHANNELS), tl.float32)
    for start in range(tl.program_id(0) * _ROWS, rows, tl.num_programs(0) * _ROWS):
        row = (start + tl.arange(0, _ROWS)).to(tl.int64)
        tile = load_tile(values, row, row < rows, channel, channels).to(tl.float32)
        tile = tl.where((row < rows)[:, None], tile - shift[None, :], 0.0)
        first += tile
        second += tile * tile
    _store_sums(sums, channel, channels, first, second)


@_kernel
def _normalize(
    values, sums, weight, bias, out, statistics, rows, channels, epsilon, RELU: tl.constexpr
):
    """`statistics` receives the mean, the variance and the inverse standard deviation."""
    channel = compute_block_indices(1, _CHANNELS)
    first, second = _reduce_sums(sums, channel, channels)
    offset = first / rows
    mean = _load_vector(values, channel, channels) + offset
    variance = tl.maximum(second / rows - offset * offset, 0.0)
    inverse = 1 / tl.sqrt(variance + epsilon)
    if tl.program_id(0) == 0:
        tl.store(statistics + channel, mean, channel < channels)
        tl.store(statistics + channels + channel, variance, channel < channels)
        tl.store(statistics + 2 * channels + channel, inverse, channel < channels)
    scale, shift = _load_vector(weight, channel, channels), _load_vector(bias, channel, channels)
    for start in range(tl.program_id(0) * _ROWS, rows, tl.num_programs(0) * _ROWS):
        row = (start + tl.arange(0, _ROWS)).to(tl.int64)
        tile = load_tile(values, row, row < rows, channel, channels).to(tl.float32)
        tile = (tile - mean[None, :]) * inverse[None, :] * scale[None, :] + shift[None, :]
        if RELU:
            tile = tl.where(tile < 0, 0.0, tile)  # NaN must propagate
        store_tile(out, row, row < rows, channel, channels, tile)


@_kernel
def _backward(
    values,
    gradient,
    statistics,
    weight,
    bias,
    sums,
    values_gradient,
    parameter_gradients,
    rows,
    channels,
    RELU: tl.constexpr,
    SECOND_PASS: tl.constexpr,
):
    """`parameter_gradients` receives that of the weight, and then that of the bias."""
    channel = compute_block_indices(1, _CHANNELS)
    mean = _load_vector(statistics, channel, channels)[None, :]
    inverse = _load_vector(statistics + 2 * channels, channel, channels)[None, :]
    scale = _load_vector(weight, channel, channels)[None, :]
    shift = _load_vector(bias, channel, channels)[None, :]
    first = tl.zeros((_ROWS, _CHANNELS), tl.float32)
    second = tl.zeros((_ROWS, _CHANNELS), tl.float32)
    if SECOND_PASS:
        bias_gradient, weight_gradient = _reduce_sums(sums, channel, channels)
        if tl.program_id(0) == 0:
            tl.store(parameter_gradients + channel, weight_gradient, channel < channels)
            tl.store(parameter_gradients + channels + channel, bias_gradient, channel < channels)
    for start in range(tl.program_id(0) * _ROWS, rows, tl.num_programs(0) * _ROWS):
        row = (start + tl.arange(0, _ROWS)).to(tl.int64)
        tile = load_tile(values, row, row < rows, channel, channels).to(tl.float32)
        standardized = (tile - mean) * inverse
        incoming = load_tile(gradient, row, row < rows, channel, channels).to(tl.float32)
        if RELU:
            incoming = tl.where(standardized * scale + shift > 0, incoming, 0.0)
        if SECOND_PASS:
            correction = (bias_gradient[None, :] + standardized * weight_gradient[None, :]) / rows
            outgoing = (incoming - correction) * (inverse * scale)
            store_tile(values_gradient, row, row < rows, channel, channels, outgoing)
        else:
            first += incoming
            second += incoming * standardized
    if not SECOND_PASS:
        _store_sums(sums, channel, channels, first, second)


def _allocate_sums(values: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """The buffer for each partition's sums of (rows, channels) `values`, and the grid."""
    rows, channels = values.shape
    block_count = triton.cdiv(channels, _CHANNELS.value)
    partition_count = min(
        triton.cdiv(rows, _ROWS.value),
        triton.cdiv(_TARGET_PROGRAM_COUNT, block_count),
        _MAX_PARTITIONS.value,
    )
    sums = values.new_empty(partition_count, 2, channels, dtype=torch.float32)
    return sums, (partition_count, block_count)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, epsilon: float, relu: bool
    ) -> tuple[Tensor, Tensor]:
        sums, grid = _allocate_sums(values)
        out, statistics = torch.empty_like(values), sums.new_empty(3, values.shape[1])
        launch(_sum_values, grid, values, sums, *values.shape)
        tensors = values, sums, weight, bias, out, statistics
        launch(_normalize, grid, *tensors, *values.shape, epsilon, relu)
        ctx.relu = relu
        ctx.save_for_backward(values, statistics, weight, bias)
        ctx.mark_non_differentiable(statistics)
        ctx.set_materialize_grads(False)
        return out, statistics

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: None) -> tuple[Tensor | None, ...]:
        values, *constants = ctx.saved_tensors
        sums, grid = _allocate_sums(values)
        outputs = torch.empty_like(values), sums.new_empty(2, values.shape[1])
        tensors = values, gradient.contiguous(), *constants, sums, *outputs
        for second_pass in (False, True):
            launch(_backward, grid, *tensors, *values.shape, ctx.relu, second_pass)
        return outputs[0], *outputs[1], None, None


def normalize(values: Tensor, module: nn.BatchNorm1d, relu: bool) -> tuple[Tensor, Tensor, Tensor]:
    """(rows, C) `values` normalised by their own statistics, their mean and biased variance."""
    out, statistics = _Normalize.apply(
        values.contiguous(), module.weight, module.bias, module.eps, relu
    )
    return out, statistics[0], statistics[1]
