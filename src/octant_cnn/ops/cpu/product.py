"""Matrix products that gather their rows and scatter their results while these are in cache."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, get_thread_count, jit_helper
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.cpu.routing import Routing, RowGroups, get_identity_routing
from octant_cnn.ops.cpu.simd import LANE_COUNT, load, load_unmasked, splat, store, store_unmasked
from octant_cnn.ops.cpu.tiles import (
    BLOCK_DEPTH,
    CHUNK_ROWS,
    PANEL_WIDTH,
    allocate_scratch,
    can_read_in_place,
    can_write_in_place,
    compute_column_masks,
    compute_row_masks,
    get_thread_block,
    multiply,
    multiply_chunk,
)

_BLOCK_ROWS = 1024  # all slots visit about this many rows before the next ones


@jit_helper
def _gather_rows(
    values: ndarray,
    row_groups: RowGroups,
    slot: int,
    first: int,
    last: int,
    column_start: int,
    width: int,
    out: ndarray,
) -> None:
    """For groups `first` to `last`, sum their rows of `values[:, column_start:]` into `out`."""
    rows, groups, starts = row_groups
    if not groups.shape[1]:
        for group in range(first, last):
            row = np.int64(rows[slot, np.uint64(group)])
            for c in range(0, width, LANE_COUNT):
                store_unmasked(out, group - first, c, load(values, row, column_start + c))
        return
    zero = splat(np.float32(0), LANE_COUNT)
    for c in range(0, width, LANE_COUNT):
        for group in range(last - first):
            store_unmasked(out, group, c, zero)
        for entry in range(np.uint64(starts[slot, first]), np.uint64(starts[slot, last])):
            row, group = np.int64(rows[slot, entry]), groups[slot, entry] - first
            store_unmasked(
                out,
                group,
                c,
                load_unmasked(zero, out, group, c) + load(values, row, column_start + c),
            )


@jit_helper
def _scatter_rows(
    results: ndarray,
    row_groups: RowGroups,
    slot: int,
    first: int,
    last: int,
    column_start: int,
    width: int,
    out: ndarray,
    add: bool,
) -> None:
    """Write or add each group's result to its rows of `out[:, column_start:]`."""
    rows, groups, starts = row_groups
    is_grouped = groups.shape[1] > 0
    start, stop = (starts[slot, first], starts[slot, last]) if is_grouped else (first, last)
    zero = splat(np.float32(0), LANE_COUNT)
    for entry in range(np.uint64(start), np.uint64(stop)):
        row = np.int64(rows[slot, entry])
        group = (groups[slot, entry] if is_grouped else np.int64(entry)) - first
        for c in range(0, width, LANE_COUNT):
            result = load_unmasked(zero, results, group, c)
            store(
                out,
                row,
                column_start + c,
                result + load(out, row, column_start + c) if add else result,
            )


@jit_helper
def _is_ungrouped(group_arrays: tuple[ndarray, ...]) -> bool:
    """Whether neither the sources nor the targets have groups. Narrow rows are then not copied."""
    return group_arrays[1].size + group_arrays[4].size == 0


@Kernel
def _multiply_routed(
    part: int,
    part_count: int,
    values: ndarray,
    weight: ndarray,
    out: ndarray,
    add: bool,
    has_zeros: bool,
    bounds: ndarray,
    *group_arrays: ndarray,
) -> None:
    slot_count, depth, column_count = weight.shape
    batch_size, block_count = bounds.shape[1] - 1, -(-depth // BLOCK_DEPTH)
    first_cloud, last_cloud, left, right = get_thread_block(
        part, part_count, batch_size, column_count
    )
    clouds_per_block = max(1, _BLOCK_ROWS * batch_size // len(out))
    staged = allocate_scratch(block_count * CHUNK_ROWS, BLOCK_DEPTH)
    masks = np.empty(block_count * CHUNK_ROWS, np.int64)
    panel = allocate_scratch(BLOCK_DEPTH, PANEL_WIDTH)
    results = allocate_scratch(CHUNK_ROWS, PANEL_WIDTH)
    reads, writes, ungrouped = group_arrays[:3], group_arrays[3:], _is_ungrouped(group_arrays)
    direct = ungrouped and can_write_in_place(column_count)
    for cloud in range(first_cloud, last_cloud, clouds_per_block):
        for slot in range(slot_count):
            start = bounds[slot, cloud]
            stop = bounds[slot, min(cloud + clouds_per_block, last_cloud)]
            chunk_count, slot_weight = -(-(stop - start) // CHUNK_ROWS), weight[slot]
            for chunk in range(chunk_count):
                first, last = get_part_range(chunk, chunk_count, stop - start)
                row_count, first, last = last - first, first + start, last + start
                needs_copy = not (ungrouped and can_read_in_place(values, last))
                source = staged if needs_copy else values[first:]
                for k in range(0, depth if needs_copy else 0, BLOCK_DEPTH):
                    block = staged[k // BLOCK_DEPTH * row_count :]
                    _gather_rows(
                        values, reads, slot, first, last, k, min(BLOCK_DEPTH, depth - k), block
                    )
                skip_zeros = (
                    has_zeros
                    and column_count >= PANEL_WIDTH
                    and compute_row_masks(source, row_count, depth, masks)
                )
                sums, add_to_sums = out[first:] if direct else results, add and direct
                for column_start in range(left, right, PANEL_WIDTH):
                    multiply_chunk(
                        source,
                        masks,
                        row_count,
                        slot_weight,
                        column_start,
                        panel,
                        sums,
                        add_to_sums,
                        skip_zeros,
                    )
                    if not direct:
                        width = min(PANEL_WIDTH, column_count - column_start)
                        _scatter_rows(
                            results, writes, slot, first, last, column_start, width, out, add
                        )


@Kernel
def _accumulate_outer_products(
    part: int,
    part_count: int,
    values: ndarray,
    gradient: ndarray,
    sums: ndarray,
    bounds: ndarray,
    *group_arrays: ndarray,
) -> None:
    split_count, slot_count, channels, column_count = sums.shape
    block_count = -(-channels // BLOCK_DEPTH)
    # Rows of an odd number of cache lines do not evict each other while a column is read.
    staged = allocate_scratch(block_count * BLOCK_DEPTH, BLOCK_DEPTH + LANE_COUNT)
    panel = allocate_scratch(BLOCK_DEPTH, PANEL_WIDTH)
    masks = np.empty((block_count, BLOCK_DEPTH), np.int64)
    skip_flags = np.empty(block_count, np.bool_)
    halves = np.empty((2, BLOCK_DEPTH), np.uint32)
    totals = allocate_scratch(
        -(-column_count // PANEL_WIDTH) * channels, PANEL_WIDTH
    )  # panel after panel
    sources, targets, ungrouped = group_arrays[:3], group_arrays[3:], _is_ungrouped(group_arrays)
    direct = ungrouped and can_write_in_place(column_count)
    for job in range(*get_part_range(part, part_count, split_count * slot_count)):
        split, slot = divmod(job, slot_count)
        start, stop = get_part_range(split, split_count, np.int64(bounds[slot, -1]))
        # Even an empty range runs one iteration, to write its zeros.
        for first in range(start, max(stop, start + 1), BLOCK_DEPTH):
            last = min(first + BLOCK_DEPTH, stop)
            row_count = last - first
            needs_copy = not (ungrouped and can_read_in_place(values, last))
            source = staged if needs_copy else values[first:]
            for b in range(block_count):
                block = source[b * BLOCK_DEPTH :]
                size = min(BLOCK_DEPTH, channels - b * BLOCK_DEPTH)
                if needs_copy:
                    _gather_rows(values, sources, slot, first, last, b * BLOCK_DEPTH, size, block)
                skip_flags[b] = column_count >= PANEL_WIDTH and compute_column_masks(
                    block, row_count, size, halves, masks[b]
                )
            for column_start in range(0, column_count, PANEL_WIDTH):
                width = min(PANEL_WIDTH, column_count - column_start)
                gradient_panel = gradient[first:] if direct else panel
                if not direct:
                    _gather_rows(gradient, targets, slot, first, last, column_start, width, panel)
                for b in range(block_count):
                    block = source[b * BLOCK_DEPTH :]
                    size = min(BLOCK_DEPTH, channels - b * BLOCK_DEPTH)
                    total = totals[column_start // PANEL_WIDTH * channels + b * BLOCK_DEPTH :]
                    add = first > start
                    multiply(
                        block.T,
                        masks[b],
                        size,
                        row_count,
                        gradient_panel,
                        width,
                        total,
                        add,
                        skip_flags[b],
                    )
        out = sums[split, slot]
        for row in range(channels):
            for c in range(0, column_count, LANE_COUNT):
                store(out, row, c, load(totals, c // PANEL_WIDTH * channels + row, c % PANEL_WIDTH))


@Kernel
def _transpose(part: int, part_count: int, weight: ndarray, out: ndarray) -> None:
    slot_count, row_count, column_count = weight.shape
    strip_count = -(-column_count // LANE_COUNT)
    for job in range(*get_part_range(part, part_count, slot_count * strip_count)):
        slot, strip = divmod(job, strip_count)
        source, target = weight[slot], out[slot]
        for top in range(0, row_count, 8):
            for c in range(
                np.uint64(strip * LANE_COUNT),
                np.uint64(min((strip + 1) * LANE_COUNT, column_count)),
            ):
                for r in range(np.uint64(top), np.uint64(min(top + 8, row_count))):
                    target[c, r] = source[r, c]


def compute_weight_gradient(
    values: ndarray, gradient: ndarray, routing: Routing | None = None
) -> Tensor:
    """For each slot, the sum of the outer products of the rows it pairs: (slots * C, O)."""
    sources, targets, bounds = routing or get_identity_routing(len(values))
    slot_count, column_count = len(bounds), gradient.shape[1]
    split_count = -(-get_thread_count() // slot_count)
    sums = allocate_float32((split_count, slot_count * values.shape[1], column_count))
    by_slot = sums.numpy().reshape(split_count, slot_count, -1, column_count)
    _accumulate_outer_products(values, gradient, by_slot, bounds, *sources, *targets)
    return sums.sum(dim=0) if split_count > 1 else sums[0]


def add_product(values: ndarray, weight: ndarray, out: ndarray) -> None:
    """Add (R, C) times (C, O) to (R, O)."""
    row_groups, _, bounds = get_identity_routing(len(values))
    _multiply_routed(values, weight[None], out, True, True, bounds, *row_groups, *row_groups)


def _split_by_slot(weight: Tensor, values: Tensor) -> ndarray:
    return as_row_matrix(weight).reshape(-1, values.shape[-1], weight.shape[1])


class LinearSum(torch.autograd.Function):
    """The sum of several (..., C) values, each routed through its (slots * C, O) weight."""

    @staticmethod
    def forward(
        ctx: Any, shape: tuple[int, ...], routings: list[Routing | None], *operands: Tensor
    ) -> Tensor:
        ctx.routings = routings
        ctx.save_for_backward(*operands)
        # An unrouted first term writes every row, and so needs no zeros to add to.
        add = routings[0] is not None
        out = allocate_float32(shape).zero_() if add else allocate_float32(shape)
        rows = as_row_matrix(out)
        for routing, values, weight in zip(routings, operands[::2], operands[1::2], strict=True):
            sources, targets, bounds = routing or get_identity_routing(len(rows))
            slot_weights = _split_by_slot(weight, values)
            _multiply_routed(
                as_row_matrix(values), slot_weights, rows, add, True, bounds, *sources, *targets
            )
            add = True
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, operands = as_row_matrix(gradient), ctx.saved_tensors
        gradients: list[Tensor | None] = [None] * (2 + len(operands))
        for term, routing in enumerate(ctx.routings):
            values, weight = operands[2 * term : 2 * term + 2]
            if ctx.needs_input_grad[2 + 2 * term]:
                add, slot_weights = routing is not None, _split_by_slot(weight, values)
                out = (
                    allocate_float32(values.shape).zero_()
                    if add
                    else allocate_float32(values.shape)
                )
                transposed = np.empty(slot_weights.mT.shape, np.float32)
                _transpose(slot_weights, transposed)
                sources, targets, bounds = routing or get_identity_routing(len(rows))
                _multiply_routed(
                    rows, transposed, as_row_matrix(out), add, False, bounds, *targets, *sources
                )
                gradients[2 + 2 * term] = out
            if ctx.needs_input_grad[3 + 2 * term]:
                gradients[3 + 2 * term] = compute_weight_gradient(
                    as_row_matrix(values), rows, routing
                )
        return tuple(gradients)
