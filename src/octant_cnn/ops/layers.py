"""Differentiable operators on features, which are channels-last.

Float32 on a CPU runs on the Numba kernels, also under autocast. On CUDA, the gathering operators
run on the Triton kernels. Both can be differentiated once. Everything else runs on the reference
implementations, as does a CPU under `torch.compile` or export.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

from octant_cnn.ops import dispatch, norm, search
from octant_cnn.ops.cpu import linear_max, pool, product, routing
from octant_cnn.ops.reference import layers as reference

# Below this many rows, starting threads and packing weights cost more than they save.
_MIN_KERNEL_ROWS = 48


def _select_gather_backend(*tensors: Tensor) -> ModuleType:
    """The module that runs `gather_linear`, `gather_max` and `gather_sum` where Numba does not."""
    if not dispatch.can_use_triton(*tensors) or torch.compiler.is_exporting():
        return reference
    # The kernels accumulate gradients with atomics, in a nondeterministic order.
    if torch.are_deterministic_algorithms_enabled():
        return reference
    from octant_cnn.ops import traced

    return traced


def _is_recording(index: Tensor) -> bool:
    """Whether an ONNX or CUDA graph is being recorded. An eager pass precedes a capture."""
    if torch.compiler.is_compiling():
        return torch.compiler.is_exporting()
    return index.is_cuda and torch.cuda.is_current_stream_capturing()


def _validate_index(index: Tensor, batch_size: int, point_count: int) -> Tensor:
    """Return `index` as a contiguous tensor, after the bounds check that kernels omit."""
    if (
        index.ndim != 3
        or len(index) != batch_size
        or not index.numel()
        or index.dtype != torch.int64
    ):
        raise ValueError(
            f"index must be int64 ({batch_size}, M, K), got {index.dtype} {tuple(index.shape)}"
        )
    if index.is_cpu and not torch.compiler.is_compiling():
        low, high = (array := index.numpy()).min(), array.max()
        if low < 0 or high >= point_count:
            raise ValueError(f"index must lie in [0, {point_count}), got {low} to {high}")
    elif (index.is_cpu or index.is_cuda) and not _is_recording(index):
        # Asynchronous, to avoid a device synchronisation.
        torch._assert_async(((index >= 0) & (index < point_count)).all(), "index is out of range")
    return index.contiguous()


class Neighbors:
    """(B, M, K) indices into clouds of `point_count` points, prepared once for several products."""

    def __init__(self, index: Tensor, point_count: int) -> None:
        self.index, self.point_count = _validate_index(index, len(index), point_count), point_count

    @cached_property
    def routing(self) -> routing.Routing:
        return routing.build_routing(self.index, self.point_count)


class Term(NamedTuple):
    """(..., C) `values` times a (C, O) `weight`.

    With `neighbors`, the values are (B, N, C), each target's K rows are concatenated in slot order,
    and the weight is (K * C, O).
    """

    values: Tensor
    weight: Tensor
    neighbors: Neighbors | None = None

    def get_output_shape(self) -> tuple[int, ...]:
        *leading, channels = self.values.shape
        if self.neighbors is not None:
            batch_size, target_count, slot_count = self.neighbors.index.shape
            if leading != [batch_size, self.neighbors.point_count]:
                raise ValueError(
                    f"values must be ({batch_size}, {self.neighbors.point_count}, C), "
                    f"got {tuple(self.values.shape)}"
                )
            leading, channels = [batch_size, target_count], slot_count * channels
        if self.weight.shape[:-1] != (channels,):
            raise ValueError(f"weight must be ({channels}, O), got {tuple(self.weight.shape)}")
        return (*leading, self.weight.shape[1])

    def get_slot_weights(self) -> Tensor:
        return self.weight.unflatten(0, (-1, self.values.shape[-1]))


def linear_sum(terms: Sequence[Term]) -> Tensor:
    """The sum of the terms: a linear map of their concatenated values, which are never built."""
    shape, *others = (term.get_output_shape() for term in terms)  # a symbolic shape has no hash
    if others := [other for other in others if other != shape]:
        raise ValueError(f"terms must give one shape, got {shape} and {others[0]}")
    operands = [tensor for term in terms for tensor in term[:2]]
    has_neighbors = any(term.neighbors for term in terms)
    # Under autocast, torch's own product would round to bfloat16, which most CPUs only emulate.
    is_large = math.prod(shape[:-1]) >= _MIN_KERNEL_ROWS or torch.is_autocast_enabled("cpu")
    if dispatch.can_use_numba(*operands) and (has_neighbors or is_large):
        routings = [term.neighbors and term.neighbors.routing for term in terms]
        return product.LinearSum.apply(shape, routings, *operands)
    first, *rest = (_multiply_term(term) for term in terms)
    return sum(rest, first)


def _multiply_term(term: Term) -> Tensor:
    if term.neighbors is None:
        return term.values @ term.weight
    run = _select_gather_backend(term.values, term.weight).gather_linear
    return run(term.values, term.neighbors.index, term.get_slot_weights())


def linear_norm_max(
    values: Tensor, weight: Tensor, module: nn.BatchNorm1d, relu: bool = True
) -> Tensor:
    """Linear, batch norm, ReLU and the maximum over K: (..., K, C) and (C, O) -> (..., O).

    The product's statistics follow from those of its input, and only the argmax rows are
    normalised, so the (..., K, O) tensor and its gradient never exist.
    """
    *leading, _, width = Term(values, weight).get_output_shape()
    if norm.is_torch_sync_batch_norm(module):
        return norm.batch_norm(values @ weight, module, relu).max(dim=-2).values
    groups = values.reshape(-1, *values.shape[-2:]).contiguous()
    sign, use_numba = norm.get_scale_sign(module), dispatch.can_use_numba(groups, weight)
    run = linear_max.LinearMax.apply if use_numba else reference.linear_max
    max_values, *moments = run(groups, (weight * sign).contiguous(), module.training)
    with torch.autocast(values.device.type, enabled=False):
        statistics = None
        if moments:
            variance = (linear_sum([Term(moments[1], weight)]) * weight).sum(dim=0).clamp(min=0)
            statistics = norm.Statistics(moments[0] @ weight, variance, groups.shape[:2].numel())
        out = norm.normalize_maxima(max_values, sign, module, statistics)
    return (out.relu() if relu else out).view(*leading, width)


def compute_offsets(xyz: Tensor, centers: Tensor, index: Tensor, gain: float = 1.0) -> Tensor:
    """`gain * (center - neighbour)`: (B, N, 3), (B, M, 3) and (B, M, K) -> (B, M, K, 3)."""
    index = _validate_index(index, *xyz.shape[:2])
    if xyz.shape[2] != 3 or centers.shape != (*index.shape[:2], 3):
        raise ValueError(
            f"xyz and centers must be (B, N, 3) and {(*index.shape[:2], 3)}, "
            f"got {tuple(xyz.shape)} and {tuple(centers.shape)}"
        )
    run = pool.Offsets.apply if dispatch.can_use_numba(xyz, centers) else reference.compute_offsets
    return run(xyz.contiguous(), centers.contiguous(), index, gain)


def gather_max(features: Tensor, index: Tensor) -> Tensor:
    """Each channel's maximum over a group: (B, N, C) and (B, M, K) -> (B, M, C).

    On a tie, the first slot gets the gradient.
    """
    index = _validate_index(index, *features.shape[:2])
    run = (
        pool.GatherMax.apply
        if dispatch.can_use_numba(features)
        else _select_gather_backend(features).gather_max
    )
    return run(features.contiguous(), index)


def gather_sum(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """The (B, N, C) features at a valid (B, M, K) `index`, summed by constant (B, M, K) weights."""
    use_numba = dispatch.can_use_numba(features)
    run = pool.GatherSum.apply if use_numba else _select_gather_backend(features).gather_sum
    return run(features.contiguous(), index.contiguous(), weight.contiguous())


def interpolate(features: Tensor, xyz: Tensor, queries: Tensor) -> Tensor:
    """Interpolate (B, M, C) features from (B, M, 3) `xyz` to (B, N, 3) `queries` -> (B, N, C).

    The 3 nearest points, or all if there are fewer, are weighted by their inverse squared
    distance, which is at least 1e-10. Coordinates get no gradient.
    """
    if features.ndim != 3 or features.shape[:2] != xyz.shape[:2]:
        raise ValueError(f"features must be {(*xyz.shape[:2], 'C')}, got {tuple(features.shape)}")
    index = search.knn(xyz, queries, min(3, xyz.shape[1]))
    with torch.no_grad():
        dx, dy, dz = (reference.gather(xyz.float(), index) - queries.float()[:, :, None]).unbind(3)
        inverse_distances = (dx * dx + dy * dy + dz * dz).clamp(min=1e-10).reciprocal()
        weight = (inverse_distances / inverse_distances.sum(dim=2, keepdim=True)).to(features.dtype)
    return gather_sum(features, index, weight)
