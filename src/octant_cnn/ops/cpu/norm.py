"""Batch norm and ReLU in two passes over memory, forwards and backwards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.cpu.simd import LANE_COUNT, load, multiply_add, select, splat, store

# Float32 sums run over this many rows, and float64 sums over those. Threads take whole blocks, so
# the thread count does not change the result.
_BLOCK_ROWS = 256
# Rows of the table of per-channel constants.
_MEAN, _SCALE, _BIAS, _GRADIENT_MEAN, _SLOPE = range(5)
_ZERO, _NO_FLOOR = np.float32(0), np.float32(-np.inf)


@Kernel
def _sum_blocks(part: int, part_count: int, values: ndarray, sums: ndarray) -> None:
    """Each block's sum and sum of squares, relative to the first row to avoid cancellation."""
    for block in range(*get_part_range(part, part_count, len(sums) // 2)):
        for row in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(values))):
            for c in range(0, values.shape[1], LANE_COUNT):
                value = load(values, row, c) - load(values, np.int64(0), c)
                store(sums, 2 * block, c, load(sums, 2 * block, c) + value)
                store(
                    sums, 2 * block + 1, c, multiply_add(value, value, load(sums, 2 * block + 1, c))
                )


@Kernel
def _normalize(
    part: int, part_count: int, values: ndarray, constants: ndarray, floor: float, out: ndarray
) -> None:
    for row in range(*get_part_range(part, part_count, len(values))):
        for c in range(0, values.shape[1], LANE_COUNT):
            centered = load(values, row, c) - load(constants, _MEAN, c)
            value = multiply_add(centered, load(constants, _SCALE, c), load(constants, _BIAS, c))
            store(out, row, c, select(value < floor, floor, value))  # propagates NaN


@Kernel
def _compute_gradients(
    part: int,
    part_count: int,
    values: ndarray,
    gradient: ndarray,
    constants: ndarray,
    floor: float,
    is_reduction: bool,
    out: ndarray,
) -> None:
    """Either each block's sums for the bias and the scale, or the gradient of the values."""
    zero = splat(np.float32(0), LANE_COUNT)
    for block in range(*get_part_range(part, part_count, -(-len(values) // _BLOCK_ROWS))):
        for row in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(values))):
            for c in range(0, values.shape[1], LANE_COUNT):
                centered = load(values, row, c) - load(constants, _MEAN, c)
                scale = load(constants, _SCALE, c)
                value = multiply_add(centered, scale, load(constants, _BIAS, c))
                masked_gradient = select(value <= floor, zero, load(gradient, row, c))
                if is_reduction:
                    store(out, 2 * block, c, load(out, 2 * block, c) + masked_gradient)
                    total = multiply_add(masked_gradient, centered, load(out, 2 * block + 1, c))
                    store(out, 2 * block + 1, c, total)
                else:
                    correction = multiply_add(
                        centered, load(constants, _SLOPE, c), load(constants, _GRADIENT_MEAN, c)
                    )
                    store(out, row, c, (masked_gradient - correction) * scale)


def _allocate_block_sums(rows: ndarray) -> ndarray:
    return np.zeros((2 * -(-len(rows) // _BLOCK_ROWS), rows.shape[1]), np.float32)


def _reduce_block_sums(sums: ndarray) -> ndarray:
    return np.add.reduce(sums.reshape(-1, 2, sums.shape[1]), dtype=np.float64)


def compute_statistics(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and biased variance of each channel of (..., C), without a gradient."""
    rows = as_row_matrix(values.detach())
    sums = _allocate_block_sums(rows)
    _sum_blocks(rows, sums)
    with np.errstate(invalid="ignore"):
        shift, square = _reduce_block_sums(sums) / len(rows)
        result = np.array([rows[0] + shift, np.maximum(square - shift * shift, 0)], np.float32)
    return torch.from_numpy(result[0]), torch.from_numpy(result[1])


class BatchStatistics(NamedTuple):
    """The (C,) statistics to normalise with. With `from_batch`, they get a gradient too.

    If they cover several processes, `all_reduce_mean` averages a tensor over those.
    """

    mean: Tensor
    variance: Tensor
    epsilon: float
    from_batch: bool
    all_reduce_mean: Callable[[Tensor], Tensor] | None = None


def normalize(
    values: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: BatchStatistics,
    relu: bool,
    out: Tensor,
) -> tuple[ndarray, ndarray, np.float32]:
    """Fill the contiguous `out`, which may be `values`, and return the constants used."""
    inverse_deviation = (statistics.variance.numpy() + statistics.epsilon) ** -0.5
    constants = np.zeros((5, len(inverse_deviation)), np.float32)
    floor = _ZERO if relu else _NO_FLOOR
    constants[_MEAN], constants[_BIAS] = statistics.mean.numpy(), bias.numpy()
    constants[_SCALE] = weight.numpy() * inverse_deviation
    _normalize(as_row_matrix(values), constants, floor, as_row_matrix(out))
    return inverse_deviation, constants, floor


class Normalize(torch.autograd.Function):
    """Batch norm of (..., C)."""

    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: BatchStatistics,
        relu: bool,
    ) -> Tensor:
        out = allocate_float32(values.shape)
        ctx.constants = statistics, *normalize(values, weight, bias, statistics, relu, out)
        ctx.save_for_backward(values)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values,) = ctx.saved_tensors
        statistics, inverse_deviation, constants, floor = ctx.constants
        rows = as_row_matrix(values)
        gradient_rows = as_row_matrix(gradient)
        out = allocate_float32(values.shape)
        sums = _allocate_block_sums(rows)
        _compute_gradients(rows, gradient_rows, constants, floor, True, sums)
        totals = _reduce_block_sums(sums)
        weight_gradient, bias_gradient = np.array(
            [totals[1] * inverse_deviation, totals[0]], np.float32
        )
        if statistics.from_batch:
            if statistics.all_reduce_mean:
                totals = statistics.all_reduce_mean(torch.from_numpy(totals)).numpy()
            constants[_GRADIENT_MEAN] = totals[0] / len(rows)
            constants[_SLOPE] = totals[1] * inverse_deviation**2 / len(rows)
        _compute_gradients(rows, gradient_rows, constants, floor, False, as_row_matrix(out))
        return out, torch.from_numpy(weight_gradient), torch.from_numpy(bias_gradient), None, None
