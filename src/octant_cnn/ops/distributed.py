"""Batch statistics over the processes of `torch.distributed`, which have equal row counts."""

from typing import Any

import torch
from torch import Tensor, distributed


class _AllReduceMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        result = (values / distributed.get_world_size()).contiguous()
        distributed.all_reduce(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return all_reduce_mean(gradient)


def all_reduce_mean(values: Tensor) -> Tensor:
    """The mean over processes. Its gradient is that of the sum of all their losses."""
    return _AllReduceMean.apply(values)


def all_reduce_statistics(
    mean: Tensor, variance: Tensor, row_count: int
) -> tuple[Tensor, Tensor, int]:
    """The global (C,) mean, biased variance and row count, from those of this process."""
    double_mean = mean.double()  # avoids catastrophic cancellation
    global_mean, global_square_mean = all_reduce_mean(
        torch.stack([double_mean, variance + double_mean.square()])
    )
    global_variance = (global_square_mean - global_mean.square()).clamp(min=0)
    return (
        global_mean.to(mean.dtype),
        global_variance.to(mean.dtype),
        row_count * distributed.get_world_size(),
    )
