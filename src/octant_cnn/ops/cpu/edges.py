"""The mean and variance of the edges `sources[index[i, k]] + targets[i]`, which never exist."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.cpu.simd import LANE_COUNT, load, multiply_add, splat, store

# Rows of the table of per-channel constants. An edge's gradient is linear in its centred value.
_SHIFT, _SLOPE, _INTERCEPT = range(3)


@Kernel
def _visit_edges(
    part: int,
    part_count: int,
    sources: ndarray,
    targets: ndarray,
    index: ndarray,
    constants: ndarray,
    first: ndarray,
    second: ndarray,
    backward: bool,
) -> None:
    """Add each cloud's sum to `first`, and its sum of squares to `second`.

    With `backward`, these receive the gradients of the sources and of the targets.
    """
    batch_size, target_count, slot_count = index.shape
    source_count, zero = len(sources) // batch_size, splat(np.float32(0), LANE_COUNT)
    for cloud in range(*get_part_range(part, part_count, batch_size)):
        for point in range(target_count):
            row = cloud * target_count + point
            for c in range(0, sources.shape[1], LANE_COUNT):
                target = load(targets, row, c) - load(constants, _SHIFT, c)
                slope, intercept = load(constants, _SLOPE, c), load(constants, _INTERCEPT, c)
                total = square_total = zero
                for slot in range(slot_count):
                    source = cloud * source_count + index[cloud, point, slot]
                    value = load(sources, source, c) + target
                    if backward:
                        value = multiply_add(value, slope, intercept)
                        store(first, source, c, load(first, source, c) + value)
                    total, square_total = total + value, multiply_add(value, value, square_total)
                if backward:
                    store(second, row, c, total)
                else:
                    store(first, cloud, c, load(first, cloud, c) + total)
                    store(second, cloud, c, load(second, cloud, c) + square_total)


class EdgeMoments(torch.autograd.Function):
    """(B, N, C), (B, M, C) and (B, M, K) -> the (C,) mean and biased variance."""

    @staticmethod
    def forward(ctx: Any, sources: Tensor, targets: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        constants = sources.new_zeros(3, sources.shape[2])
        constants[_SHIFT] = sources[0, 0] + targets[0, 0]  # so that the variance does not cancel
        sums = sources.new_zeros(2, len(index), sources.shape[2])
        _visit_edges(as_row_matrix(sources), as_row_matrix(targets), index, constants, *sums, False)
        offset, square = sums.sum(dim=1, dtype=torch.float64) / index.numel()
        mean = (constants[_SHIFT] + offset).float()
        ctx.save_for_backward(sources, targets, index, mean)
        return mean, (square - offset.square()).clamp(min=0).float()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        ctx: Any, mean_gradient: Tensor, variance_gradient: Tensor
    ) -> tuple[Tensor, Tensor, None]:
        sources, targets, index, mean = ctx.saved_tensors
        count = index.numel()
        constants = torch.stack([mean, 2 * variance_gradient / count, mean_gradient / count])
        gradients = allocate_float32(sources.shape).zero_(), allocate_float32(targets.shape)
        inputs = as_row_matrix(sources), as_row_matrix(targets), index, constants
        _visit_edges(*inputs, *map(as_row_matrix, gradients), True)
        return *gradients, None
