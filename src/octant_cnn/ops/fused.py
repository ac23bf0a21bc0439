"""A layer on gathered features, which inference on one large cloud computes in a single pass."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from octant_cnn.ops import dispatch
from octant_cnn.ops.cpu.linear_norm import MAX_TERM_COUNT, NO_INDEX, compute_linear_norm
from octant_cnn.ops.cpu.memory import allocate_float32, as_row_matrix
from octant_cnn.ops.layers import Term, linear_sum
from octant_cnn.ops.norm import batch_norm


def linear_norm(
    terms: Sequence[Term], module: nn.BatchNorm1d, residual: Tensor | None = None
) -> Tensor:
    """`relu(module(linear_sum(terms)))`, plus any `residual` of the same shape."""
    operands = [tensor for term in terms for tensor in term[:2]]
    residuals = [] if residual is None else [residual]
    if (
        module.training
        or torch.is_grad_enabled()
        or not dispatch.can_use_numba(*operands, *residuals)
        or len(terms) > MAX_TERM_COUNT
        or len(terms[0].values) > 1
    ):
        return sum(residuals, batch_norm(linear_sum(terms), module, inplace=True))
    shapes = {term.get_output_shape() for term in terms} | {tuple(r.shape) for r in residuals}
    if len(shapes) > 1 or min(shapes)[-1] != module.num_features:
        raise ValueError(f"expected one shape with {module.num_features} channels, got {shapes}")
    mean, variance = module.running_mean, module.running_var
    assert mean is not None and variance is not None
    scale = module.weight * (variance + module.eps).rsqrt()
    out = allocate_float32(shapes.pop())
    compute_linear_norm(
        [
            (
                as_row_matrix(term.values),
                as_row_matrix(term.neighbors.index) if term.neighbors else NO_INDEX,
                term.get_slot_weights().contiguous().numpy(),
            )
            for term in terms
        ],
        torch.stack([scale, module.bias - mean * scale]).numpy(),
        None if residual is None else as_row_matrix(residual),
        as_row_matrix(out),
    )
    return out
