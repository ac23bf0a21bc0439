"""Operators registered with `torch.library`, which compiling and exporting record as single nodes.

The searches serve every device. The layers run the Triton kernels, and have the signatures of
`reference.layers`. Only tracing and GPUs import this module, since registering takes time.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from octant_cnn.ops import dispatch, finite
from octant_cnn.ops.reference import layers as reference

OPERATORS = torch.ops.octant_cnn


def evaluate_constant(function: Callable[[float], float], value: float) -> float:
    """`function(value)`, called while compiling: tracing makes tensors of NumPy's scalars."""
    return _call_at_trace_time(function, guard_scalar(value))


@torch.compiler.assume_constant_result
def _call_at_trace_time(function: Callable[[float], float], value: float) -> float:
    return function(value)


def _register_operator(function: Callable[..., Any]) -> Any:
    name = function.__name__.removeprefix("_")
    return torch.library.custom_op(f"octant_cnn::{name}", function, mutates_args=())


def _select_checked_backend(**clouds: Tensor) -> ModuleType:
    """The search backend, after checking the values, which are unavailable during tracing."""
    for name, xyz in clouds.items():
        finite.require_finite(name, xyz)
    return dispatch.select_search_backend(xyz)


def _import_kernels(name: str) -> ModuleType:
    """Imported at the first call, so that tracing needs no Triton."""
    return import_module(f"octant_cnn.ops.gpu.{name}")


@_register_operator
def octant_neighbors(xyz: Tensor, squared_radius: float) -> Tensor:
    return _select_checked_backend(xyz=xyz).octant_neighbors(xyz, squared_radius)


@_register_operator
def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    return _select_checked_backend(xyz=xyz).farthest_point_sample(xyz, count)


@_register_operator
def ball_query(xyz: Tensor, centers: Tensor, squared_radius: float, k: int) -> Tensor:
    return _select_checked_backend(xyz=xyz, centers=centers).ball_query(
        xyz, centers, squared_radius, k
    )


@_register_operator
def knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    return _select_checked_backend(xyz=xyz, queries=queries).knn(xyz, queries, k)


def _create_index(queries: Tensor, *slots: int) -> Tensor:
    return queries.new_empty(*queries.shape[:2], *slots, dtype=torch.int64)


octant_neighbors.register_fake(lambda xyz, squared_radius: _create_index(xyz, 8))
farthest_point_sample.register_fake(lambda xyz, n: xyz.new_empty(xyz.size(0), n, dtype=torch.int64))
ball_query.register_fake(lambda xyz, centers, squared_radius, k: _create_index(centers, k))
knn.register_fake(lambda xyz, queries, k: _create_index(queries, k))


@_register_operator
def _gather_max(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    return _import_kernels("pool").gather_max(features, index)


@_register_operator
def _gather_max_gradient(gradient: Tensor, argmax_indices: Tensor, count: int) -> Tensor:
    return _import_kernels("pool").gather_max_gradient(gradient, argmax_indices, count)


@_register_operator
def gather_sum(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """The weight gets no gradient."""
    return _import_kernels("pool").gather_sum(features, index, weight)


@_register_operator
def _gather_sum_gradient(gradient: Tensor, index: Tensor, weight: Tensor, count: int) -> Tensor:
    return _import_kernels("pool").gather_sum_gradient(gradient, index, weight, count)


@_register_operator
def _gather_linear(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return _import_kernels("product").gather_linear(features, index, weight)


@_register_operator
def _features_gradient(gradient: Tensor, index: Tensor, weight: Tensor, count: int) -> Tensor:
    return _import_kernels("product").features_gradient(gradient, index, weight, count)


@_register_operator
def _weight_gradient(gradient: Tensor, index: Tensor, features: Tensor) -> Tensor:
    return _import_kernels("product").weight_gradient(gradient, index, features)


def gather_max(features: Tensor, index: Tensor) -> Tensor:
    return _gather_max(features, index)[0]


def gather_linear(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    if index.shape[1] > features.shape[1]:
        # The reference multiplies before it gathers, which here takes far fewer products.
        return reference.gather_linear(features, index, weight)
    if torch.is_autocast_enabled(device := features.device.type):
        dtype = torch.get_autocast_dtype(device)
        features, weight = features.to(dtype), weight.to(dtype)
    if features.dtype != weight.dtype:
        raise ValueError(f"weight must be {features.dtype} as the values are, got {weight.dtype}")
    return _gather_linear(features, index, weight)


def _create_rows(template: Tensor, count: int, width: int) -> Tensor:
    return template.new_empty(template.shape[0], count, width)


@_gather_max.register_fake
def _fake_gather_max(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    max_values = _create_rows(features, index.shape[1], features.shape[2])
    return max_values, torch.empty_like(max_values, dtype=torch.int32)


_gather_max_gradient.register_fake(
    lambda g, argmax_indices, count: _create_rows(g, count, g.shape[2])
)
gather_sum.register_fake(lambda f, index, weight: _create_rows(f, index.shape[1], f.shape[2]))
_gather_sum_gradient.register_fake(
    lambda g, index, weight, count: _create_rows(g, count, g.shape[2])
)
_gather_linear.register_fake(
    lambda f, index, weight: _create_rows(f, index.shape[1], weight.shape[2])
)
_features_gradient.register_fake(
    lambda g, index, weight, count: _create_rows(g, count, weight.shape[1])
)
_weight_gradient.register_fake(lambda g, i, f: g.new_empty(i.shape[2], f.shape[2], g.shape[2]))


def _save_argmax_indices(
    ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]
) -> None:
    ctx.point_count = inputs[0].shape[1]
    ctx.save_for_backward(output[1])


def _gather_max_backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None]:
    (argmax_indices,) = ctx.saved_tensors
    return _gather_max_gradient(gradient, argmax_indices, ctx.point_count), None


def _save_index_and_weight(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.point_count = inputs[0].shape[1]
    ctx.save_for_backward(*inputs[1:])


def _gather_sum_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
    return _gather_sum_gradient(gradient, *ctx.saved_tensors, ctx.point_count), None, None


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gather_linear_backward(
    ctx: Any, gradient: Tensor
) -> tuple[Tensor | None, None, Tensor | None]:
    features, index, weight = ctx.saved_tensors
    needs_features_gradient, _, needs_weight_gradient = ctx.needs_input_grad
    return (
        _features_gradient(gradient, index, weight, features.shape[1])
        if needs_features_gradient
        else None,
        None,
        _weight_gradient(gradient, index, features) if needs_weight_gradient else None,
    )


_gather_max.register_autograd(_gather_max_backward, setup_context=_save_argmax_indices)
gather_sum.register_autograd(_gather_sum_backward, setup_context=_save_index_and_weight)
_gather_linear.register_autograd(_gather_linear_backward, setup_context=_save_inputs)
