"""The fastest plain PyTorch that we know for each operator, on a CPU.

`octant_cnn.ops.reference` is written for every device, for bounded memory and for exact ties.
These check nothing, suit only the networks' own calls, and are up to ten times as fast.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, max_pool2d

from experiments.benchmarks.textbook import searches as dense
from experiments.benchmarks.textbook.layers import compute_interpolation_weights, gather
from octant_cnn import ops

_CACHED_PAIRS = 1 << 17
_INFINITY_KEY = 0x7F800000 << 32  # the key of an infinite distance


def _register_search(search):
    """`torch.compile` calls a registered operator as it is, and so unrolls none of its loops."""
    return torch.library.custom_op(f"best_plain::{search.__name__}", search, mutates_args=())


@_register_search
def _octant_neighbors(xyz: Tensor, radius: float) -> Tensor:
    point_count = xyz.shape[1]
    index, chunk_size = torch.arange(point_count), max(1, _CACHED_PAIRS // point_count)
    min_keys = torch.full((len(xyz), point_count, 8), _INFINITY_KEY)
    for cloud, slots in zip(xyz.float().mT.contiguous(), min_keys, strict=True):
        for start in range(0, point_count, chunk_size):
            differences = cloud[:, None] - cloud[:, start : start + chunk_size, None]
            x, y, z = differences.sign().clamp_(min=0)
            octant = z.add_(y, alpha=2).add_(x, alpha=4).long()
            x, y, z = differences.square_()
            distances = x.add_(y).add_(z)
            distances.diagonal(start).fill_(torch.inf)
            keys = torch.add(index, distances.view(torch.int32), alpha=1 << 32)
            slots[start : start + chunk_size].scatter_reduce_(1, octant, keys, "amin")
    in_radius = (min_keys >> 32).int().view(torch.float32) <= torch.tensor(radius).square()
    return torch.where(
        in_radius & (min_keys < _INFINITY_KEY), min_keys & 0xFFFFFFFF, index[:, None]
    )


@_register_search
def _farthest_point_sample(xyz: Tensor, sample_count: int) -> Tensor:
    return dense.farthest_point_sample(xyz, sample_count)


def _search_in_chunks(search, xyz: Tensor, queries: Tensor, *arguments) -> Tensor:
    """Search chunks of the queries, whose distances stay in the cache."""
    chunk_size = max(1, 4 * _CACHED_PAIRS // xyz.shape[:2].numel())
    return torch.cat(
        [search(xyz, chunk, *arguments) for chunk in queries.split(chunk_size, 1)], dim=1
    )


@_register_search
def _ball_query(xyz: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    index = _search_in_chunks(dense.ball_query, xyz, centers, radius, min(k, xyz.shape[1]))
    return torch.cat([index, index[..., :1].expand(-1, -1, k - index.shape[2])], dim=2)


@_register_search
def _knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    return _search_in_chunks(dense.knn, xyz, queries, k)


def _create_index(queries: Tensor, k: int) -> Tensor:
    return queries.new_empty(*queries.shape[:2], k, dtype=torch.int64)


_octant_neighbors.register_fake(lambda xyz, radius: _create_index(xyz, 8))
_farthest_point_sample.register_fake(lambda xyz, n: xyz.new_empty(len(xyz), n, dtype=torch.int64))
_ball_query.register_fake(lambda xyz, centers, radius, k: _create_index(centers, k))
_knn.register_fake(lambda xyz, queries, k: _create_index(queries, k))


def _nearest_others(xyz: Tensor, k: int) -> Tensor:
    index = _knn(xyz, xyz, min(k + 1, xyz.shape[1]))
    self_index = index[..., :1].expand(-1, -1, k + 1 - index.shape[2])
    return torch.cat([index[..., 1:], self_index], dim=2)


class _Neighbors(NamedTuple):
    index: Tensor
    point_count: int


def _reduce_rows(features: Tensor, index: Tensor, **options) -> Tensor:
    """Reduces the rows of (B, N, C) at (B, M, K) indices, without gathering them."""
    rows = index + features.shape[1] * torch.arange(len(index))[:, None, None]
    reduced = embedding_bag(rows.flatten(0, 1), features.flatten(0, 1), **options)
    return reduced.unflatten(0, index.shape[:2])


def _multiply_term(values: Tensor, weight: Tensor, neighbors: _Neighbors | None) -> Tensor:
    if neighbors is None:
        return values.flatten(0, -2) @ weight
    if neighbors.index.shape[1] <= neighbors.point_count:
        return gather(values, neighbors.index).view(-1, len(weight)) @ weight
    # With more rows than points, multiplying first is less work.
    slots = zip(weight.split(values.shape[2]), neighbors.index.unbind(2), strict=True)
    starts = neighbors.point_count * torch.arange(len(values))[:, None]
    rows = values.flatten(0, 1)
    first, *rest = ((rows @ part).index_select(0, (starts + i).flatten()) for part, i in slots)
    return sum(rest, first)


def _linear_sum(terms: Sequence[ops.Term]) -> Tensor:
    *direct, last = terms  # only the last ever has neighbours
    total = _multiply_term(*last)
    for values, weight, _ in direct:
        total.addmm_(values.flatten(0, -2), weight)
    return total.view(last.get_output_shape())


def _batch_norm(values: Tensor, module: nn.BatchNorm1d, relu: bool = True, **hints) -> Tensor:
    rows = module(values.flatten(0, -2))
    return (rows.relu_() if relu else rows).view(values.shape)


def _multiply_and_max(groups: Tensor, weight: Tensor) -> Tensor:
    """(G, K, C) and (C, O) -> (G, O)."""
    _, group_size, channels = groups.shape
    if not torch.is_grad_enabled() or group_size <= channels:
        return (groups @ weight).amax(dim=1)
    # In large groups, the backward pass is cheaper on the argmax rows alone.
    with torch.no_grad():
        image = (groups @ weight)[:, None].permute(0, 3, 1, 2)
        _, argmax_indices = max_pool2d(image, (1, group_size), return_indices=True)
    return (gather(groups, argmax_indices.flatten(1)) * weight.T).sum(dim=2)


def _linear_norm_max(values: Tensor, weight: Tensor, module: nn.BatchNorm1d, relu: bool) -> Tensor:
    mean, variance = module.running_mean, module.running_var
    if module.training:
        rows = values.flatten(0, -2)
        center = rows.mean(dim=0)
        rows = rows - center
        mean, variance = center @ weight, (rows.T @ rows @ weight * weight).sum(dim=0) / len(rows)
        with torch.no_grad():
            module.running_mean.lerp_(mean, module.momentum)
            module.running_var.lerp_(variance * len(rows) / (len(rows) - 1), module.momentum)
    scale = module.weight * (variance + module.eps).rsqrt()
    max_values = _multiply_and_max(values.flatten(0, -3), weight * scale)
    out = (max_values + (module.bias - mean * scale)).unflatten(0, values.shape[:-2])
    return out.relu() if relu else out


def _gather_max(features: Tensor, index: Tensor) -> Tensor:
    if torch.is_grad_enabled():
        return _reduce_rows(features, index, mode="max")
    return gather(features, index).amax(dim=2)


def _interpolate(features: Tensor, xyz: Tensor, queries: Tensor) -> Tensor:
    nearest = _knn(xyz, queries, min(3, xyz.shape[1]))
    weights = compute_interpolation_weights(xyz, queries, nearest).flatten(0, 1)
    return _reduce_rows(features, nearest, mode="sum", per_sample_weights=weights)


OPERATORS = {
    "octant_neighbors": lambda xyz, radius=None: _octant_neighbors(xyz, radius or math.inf),
    "farthest_point_sample": _farthest_point_sample,
    "ball_query": _ball_query,
    "nearest_others": _nearest_others,
    "Neighbors": _Neighbors,
    "compute_offsets": lambda xyz, centers, index, gain: (
        (centers[:, :, None] - gather(xyz, index)) * gain
    ),
    "linear_sum": _linear_sum,
    "batch_norm": _batch_norm,
    "linear_norm_max": _linear_norm_max,
    "gather_max": _gather_max,
    "interpolate": _interpolate,
}


@contextmanager
def use_best_plain_operators() -> Iterator[None]:
    """Our networks run on these operators, and on the reference implementations of any others."""
    with ops.plain_only(), mock.patch.multiple(ops, **OPERATORS):
        yield
