"""A product followed by a maximum over points, which keeps only the argmax rows."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu import norm
from octant_cnn.ops.cpu.launch import Kernel, get_part_range, get_thread_count
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.cpu.product import add_product, compute_weight_gradient
from octant_cnn.ops.cpu.simd import (
    LANE_COUNT,
    load,
    multiply_add,
    select,
    splat,
    store,
    store_unmasked,
)
from octant_cnn.ops.cpu.tiles import (
    BLOCK_DEPTH,
    CHUNK_ROWS,
    PANEL_WIDTH,
    allocate_scratch,
    can_read_in_place,
    compute_row_masks,
    get_thread_block,
    multiply_chunk,
)


@Kernel
def _compute_group_max(
    part: int,
    part_count: int,
    values: ndarray,
    weight: ndarray,
    out: ndarray,
    argmax_indices: ndarray,
) -> None:
    """Each group's maximum of `values @ weight`, and the index of its row."""
    (depth, column_count), group_size = weight.shape, len(values) // len(out)
    start, stop, left, right = get_thread_block(part, part_count, len(out), column_count)
    block_count = -(-depth // BLOCK_DEPTH)
    staged = allocate_scratch(block_count * CHUNK_ROWS, BLOCK_DEPTH)
    masks = np.empty(block_count * CHUNK_ROWS, np.int64)
    panel = allocate_scratch(BLOCK_DEPTH, PANEL_WIDTH)
    results = allocate_scratch(CHUNK_ROWS, PANEL_WIDTH)
    for first in range(start * group_size, stop * group_size, CHUNK_ROWS):
        last = min(first + CHUNK_ROWS, stop * group_size)
        row_count, needs_copy = last - first, not can_read_in_place(values, last)
        source = staged if needs_copy else values[first:]
        for row in range(first, last if needs_copy else first):
            for c in range(0, depth, LANE_COUNT):
                store_unmasked(
                    staged,
                    c // BLOCK_DEPTH * row_count + row - first,
                    c % BLOCK_DEPTH,
                    load(values, row, c),
                )
        skip_zeros = column_count >= PANEL_WIDTH and compute_row_masks(
            source, row_count, depth, masks
        )
        for column_start in range(left, right, PANEL_WIDTH):
            multiply_chunk(
                source,
                masks,
                row_count,
                weight,
                column_start,
                panel,
                results,
                np.bool_(False),
                skip_zeros,
            )
            for group in range(first // group_size, (last - 1) // group_size + 1):
                for c in range(0, min(PANEL_WIDTH, column_count - column_start), LANE_COUNT):
                    max_value = load(out, group, column_start + c)
                    argmax_index = load(argmax_indices, group, column_start + c)
                    if group * group_size >= first:
                        max_value = splat(np.float32(-np.inf), LANE_COUNT)
                        argmax_index = splat(np.int32(group * group_size), LANE_COUNT)
                    for row in range(
                        max(first, group * group_size), min(last, (group + 1) * group_size)
                    ):
                        value = load(results, row - first, c)
                        is_greater = (value > max_value) | (value != value)
                        max_value = select(is_greater, value, max_value)
                        argmax_index = select(is_greater, row, argmax_index)
                    store(out, group, column_start + c, max_value)
                    store(argmax_indices, group, column_start + c, argmax_index)


@Kernel
def _compute_gradients(
    part: int,
    part_count: int,
    values: ndarray,
    columns: ndarray,
    gradient: ndarray,
    argmax_indices: ndarray,
    values_gradient: ndarray,
    columns_gradient: ndarray,
) -> None:
    part_gradient = columns_gradient[part]
    for group in range(*get_part_range(part, part_count, len(gradient))):
        for column in range(len(columns)):
            row, factor = np.int64(argmax_indices[group, column]), gradient[group, column]
            for c in range(0, values.shape[1], LANE_COUNT):
                store(
                    values_gradient,
                    row,
                    c,
                    multiply_add(load(columns, column, c), factor, load(values_gradient, row, c)),
                )
                store(
                    part_gradient,
                    column,
                    c,
                    multiply_add(load(values, row, c), factor, load(part_gradient, column, c)),
                )


class LinearMax(torch.autograd.Function):
    """The maximum over K of (G, K, C) @ (C, O).

    With `with_statistics`, also the mean (C,) and covariance (C, C) of the values.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, with_statistics: bool
    ) -> tuple[Tensor, ...]:
        out, rows = values.new_empty(len(values), weight.shape[1]), as_row_matrix(values)
        ctx.argmax_indices = np.empty(out.shape, np.int32)
        _compute_group_max(rows, weight, out, ctx.argmax_indices)
        if not with_statistics:
            ctx.save_for_backward(values, weight)
            return (out,)
        mean = norm.compute_statistics(values)[0]
        centered = as_row_matrix(torch.sub(values, mean, out=allocate_float32(values.shape)))
        ctx.save_for_backward(values, weight, mean)
        return out, mean, compute_weight_gradient(centered, centered) / len(rows)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        ctx: Any, gradient: Tensor, *statistics_gradients: Tensor
    ) -> tuple[Tensor, Tensor, None]:
        values, weight, *mean = ctx.saved_tensors
        rows = as_row_matrix(values)
        if mean:
            mean_gradient, covariance_gradient = statistics_gradients
            slope = ((covariance_gradient + covariance_gradient.T) / len(rows)).contiguous()
            values_gradient = allocate_float32(values.shape).copy_(
                mean_gradient / len(rows) - mean[0] @ slope
            )
            add_product(rows, slope.numpy(), as_row_matrix(values_gradient))
        else:
            values_gradient = allocate_float32(values.shape).zero_()
        columns = weight.T.contiguous()
        columns_gradient = columns.new_zeros(get_thread_count(), *columns.shape)
        _compute_gradients(
            rows,
            columns,
            as_row_matrix(gradient),
            ctx.argmax_indices,
            as_row_matrix(values_gradient),
            columns_gradient,
        )
        return values_gradient, columns_gradient.sum(dim=0).T, None
