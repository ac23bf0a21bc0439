"""Maxima, weighted sums and offsets over gathered neighbours."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.cpu.simd import LANE_COUNT, load, multiply_add, select, splat, store


@Kernel
def _gather_max(
    part: int,
    part_count: int,
    features: ndarray,
    index: ndarray,
    out: ndarray,
    argmax_indices: ndarray,
) -> None:
    batch_size, group_count, slot_count = index.shape
    point_count = len(features) // batch_size
    for job in range(*get_part_range(part, part_count, batch_size * group_count)):
        cloud, group = divmod(job, group_count)
        member_count = slot_count
        while member_count > 1 and index[cloud, group, member_count - 1] == index[cloud, group, 0]:
            member_count -= 1  # a ball's padding
        for c in range(0, features.shape[1], LANE_COUNT):
            row = cloud * point_count + index[cloud, group, 0]
            max_value, argmax_index = load(features, row, c), splat(np.int32(row), LANE_COUNT)
            for slot in range(1, member_count):
                row = cloud * point_count + index[cloud, group, np.uint64(slot)]
                value = load(features, row, c)
                is_greater = (value > max_value) | (value != value)
                max_value = select(is_greater, value, max_value)
                argmax_index = select(is_greater, row, argmax_index)
            store(out, job, c, max_value)
            store(argmax_indices, job, c, argmax_index)


@Kernel
def _scatter_to_argmax(
    part: int,
    part_count: int,
    gradient: ndarray,
    argmax_indices: ndarray,
    batch_size: int,
    out: ndarray,
) -> None:
    first, last = get_part_range(part, part_count, batch_size)
    group_count = len(gradient) // batch_size
    for row in range(first * group_count, last * group_count):
        for c in range(gradient.shape[1]):
            out[np.uint64(argmax_indices[np.uint64(row), c]), c] += gradient[np.uint64(row), c]


class GatherMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, index: Tensor) -> Tensor:
        out = features.new_empty(*index.shape[:2], features.shape[2])
        rows = as_row_matrix(out)
        ctx.shape, ctx.argmax_indices = features.shape, np.empty(rows.shape, np.int32)
        _gather_max(as_row_matrix(features), index, rows, ctx.argmax_indices)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = allocate_float32(ctx.shape).zero_()
        _scatter_to_argmax(
            as_row_matrix(gradient), ctx.argmax_indices, ctx.shape[0], as_row_matrix(out)
        )
        return out, None


@Kernel
def _accumulate_weighted_rows(
    part: int,
    part_count: int,
    coarse: ndarray,
    index: ndarray,
    weight: ndarray,
    fine: ndarray,
    backward: bool,
) -> None:
    """Add the weighted coarse rows to each fine row or, with `backward`, the reverse."""
    batch_size, fine_count, slot_count = index.shape
    point_count = len(coarse) // batch_size
    for cloud in range(*get_part_range(part, part_count, batch_size)):
        for point in range(fine_count):
            target = cloud * fine_count + point
            for slot in range(slot_count):
                source = cloud * point_count + index[cloud, point, slot]
                factor = weight[cloud, point, slot]
                for c in range(0, coarse.shape[1], LANE_COUNT):
                    coarse_value, fine_value = load(coarse, source, c), load(fine, target, c)
                    if backward:
                        store(coarse, source, c, multiply_add(fine_value, factor, coarse_value))
                    else:
                        store(fine, target, c, multiply_add(coarse_value, factor, fine_value))


class GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        out = allocate_float32((*index.shape[:2], features.shape[2])).zero_()
        _accumulate_weighted_rows(as_row_matrix(features), index, weight, as_row_matrix(out), False)
        ctx.shape = features.shape
        ctx.save_for_backward(index, weight)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = allocate_float32(ctx.shape).zero_()
        _accumulate_weighted_rows(
            as_row_matrix(out), *ctx.saved_tensors, as_row_matrix(gradient), True
        )
        return out, None, None


@Kernel
def _compute_offsets(
    part: int,
    part_count: int,
    xyz: ndarray,
    centers: ndarray,
    index: ndarray,
    gain: float,
    offsets: ndarray,
    backward: bool,
) -> None:
    """Fill `offsets` or, with `backward`, add their gradient to that of both sets of points."""
    for cloud in range(*get_part_range(part, part_count, len(index))):
        for center in range(index.shape[1]):
            for slot in range(index.shape[2]):
                point = np.uint64(index[cloud, center, slot])
                for axis in range(3):
                    if backward:
                        gradient = offsets[cloud, center, slot, axis] * gain
                        centers[cloud, center, axis] += gradient
                        xyz[cloud, point, axis] -= gradient
                    else:
                        offset = centers[cloud, center, axis] - xyz[cloud, point, axis]
                        offsets[cloud, center, slot, axis] = offset * gain


class Offsets(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, xyz: Tensor, centers: Tensor, index: Tensor, gain: float) -> Tensor:
        out = xyz.new_empty(*index.shape, 3)
        ctx.shapes, ctx.gain = (xyz.shape, centers.shape), np.float32(gain)
        ctx.save_for_backward(index)
        _compute_offsets(xyz, centers, index, ctx.gain, out, False)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        xyz, centers = map(gradient.new_zeros, ctx.shapes)
        _compute_offsets(xyz, centers, *ctx.saved_tensors, ctx.gain, gradient.contiguous(), True)
        return xyz, centers, None, None
