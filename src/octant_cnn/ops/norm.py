"""Batch norm on channels-last values: on Numba, on Triton in training, or on torch's own."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from octant_cnn.ops import dispatch, distributed
from octant_cnn.ops.cpu import norm


class Statistics(NamedTuple):
    """Each channel's mean and biased variance over `row_count` rows."""

    mean: Tensor
    variance: Tensor
    row_count: int


def enable_sync_batch_norm(network: nn.Module, enabled: bool) -> None:
    """Make each batch norm train on the rows of all processes, which must have equal counts."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.sync_statistics = enabled  # type: ignore[assignment]


def _is_synchronized(module: nn.Module) -> bool:
    return module.training and vars(module).get("sync_statistics", False)


def is_torch_sync_batch_norm(module: nn.Module) -> bool:
    """Whether the caller has converted the network to torch's own synchronised batch norm."""
    return module.training and isinstance(module, nn.SyncBatchNorm)


def _get_running_statistics(module: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    mean, variance = module.running_mean, module.running_var
    assert mean is not None and variance is not None
    return mean, variance


def _update_running_statistics(
    module: nn.BatchNorm1d, mean: Tensor, variance: Tensor, row_count: int
) -> None:
    """Update the running statistics as the module itself would."""
    if row_count < 2:
        raise ValueError(
            "batch norm needs more than one row in training, got 1; a DataLoader avoids a last "
            "batch of one with drop_last=True"
        )
    running_mean, running_variance = _get_running_statistics(module)
    batch_count = module.num_batches_tracked
    assert batch_count is not None
    batch_count += 1
    momentum = 1 / int(batch_count) if module.momentum is None else module.momentum
    running_mean.lerp_(mean.detach(), momentum)
    running_variance.lerp_(variance.detach() * (row_count / (row_count - 1)), momentum)


def _track_batch_statistics(
    module: nn.BatchNorm1d, mean: Tensor, variance: Tensor, row_count: int
) -> tuple[Tensor, Tensor]:
    """Synchronise this process's statistics if enabled, and update the running ones."""
    if _is_synchronized(module):
        mean, variance, row_count = distributed.all_reduce_statistics(mean, variance, row_count)
    _update_running_statistics(module, mean, variance, row_count)
    return mean, variance


def _run_reference_batch_norm(rows: Tensor, module: nn.BatchNorm1d) -> Tensor:
    if not _is_synchronized(module):
        return module(rows)
    promoted = rows.to(module.weight.dtype)
    variance, mean = torch.var_mean(promoted, dim=0, correction=0)
    mean, variance = _track_batch_statistics(module, mean, variance, len(rows))
    scale = module.weight * (variance + module.eps).rsqrt()
    return torch.addcmul(module.bias, promoted - mean, scale).to(rows.dtype)


def _run_triton_batch_norm(values: Tensor, module: nn.BatchNorm1d, relu: bool) -> Tensor:
    from octant_cnn.ops.gpu.norm import normalize

    normalized, mean, variance = normalize(values.flatten(0, -2), module, relu)
    _update_running_statistics(module, mean, variance, len(normalized))
    return normalized.view(values.shape)


def batch_norm(
    values: Tensor, module: nn.BatchNorm1d, relu: bool = True, inplace: bool = False
) -> Tensor:
    """`module` and then ReLU on (..., C), with the statistics taken over all leading axes.

    `inplace` allows it to overwrite the values, when no gradient needs them.
    """
    if values.shape[-1] != module.num_features:
        raise ValueError(f"values must have {module.num_features} channels, got {values.shape[-1]}")
    weight = module.weight
    is_local = not (_is_synchronized(module) or is_torch_sync_batch_norm(module))
    is_eager_training = module.training and not torch.compiler.is_compiling()
    if is_eager_training and is_local and dispatch.can_use_triton(values, weight):
        return _run_triton_batch_norm(values, module, relu)
    if not dispatch.can_use_numba(values, weight) or is_torch_sync_batch_norm(module):
        normalized = _run_reference_batch_norm(values.flatten(0, -2), module).view(values.shape)
        return normalized.relu() if relu else normalized
    if module.training:
        row_count = math.prod(values.shape[:-1])
        mean, variance = _track_batch_statistics(
            module, *norm.compute_statistics(values), row_count
        )
    else:
        mean, variance = _get_running_statistics(module)
    all_reduce_mean = distributed.all_reduce_mean if _is_synchronized(module) else None
    statistics = norm.BatchStatistics(mean, variance, module.eps, module.training, all_reduce_mean)
    if inplace and not torch.is_grad_enabled() and values.is_contiguous():
        norm.normalize(values, weight, module.bias, statistics, relu, out=values)
        return values
    return norm.Normalize.apply(values, weight, module.bias, statistics, relu)


def get_scale_sign(module: nn.BatchNorm1d) -> Tensor:
    """-1 for each channel whose smallest input gives the largest output, and otherwise 1."""
    return torch.where(module.weight < 0, -1.0, 1.0)


def normalize_maxima(
    max_values: Tensor, sign: Tensor, module: nn.BatchNorm1d, statistics: Statistics | None
) -> Tensor:
    """The maximum of `module(values)`, from `max_values`, the maximum of `sign * values`.

    `statistics` are those of all the values, and None in evaluation.
    """
    mean, variance = (
        _track_batch_statistics(module, *statistics)
        if statistics
        else _get_running_statistics(module)
    )
    scale = module.weight * (variance + module.eps).rsqrt()
    return torch.addcmul(module.bias, max_values - mean * sign, scale * sign)
