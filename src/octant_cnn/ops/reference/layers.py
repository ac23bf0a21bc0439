"""The fused layers, from ordinary differentiable operators.

An exported graph has no backward pass to save memory for, and gets the shortest form.
"""

import torch
from torch import Tensor


def gather(values: Tensor, index: Tensor) -> Tensor:
    """The rows of (B, N, C) `values` at (B, ...) `index`, per cloud -> (B, ..., C)."""
    batch_size, point_count, channels = values.shape
    row_offsets = torch.arange(batch_size, device=index.device) * point_count
    rows = index.flatten(1) + row_offsets[:, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(*index.shape, channels)


def compute_offsets(xyz: Tensor, centers: Tensor, index: Tensor, gain: float) -> Tensor:
    return (centers[:, :, None] - gather(xyz, index)) * gain


def gather_linear(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """(B, N, C) features, (B, M, K) indices and a (K, C, O) weight -> (B, M, O)."""
    if torch.compiler.is_exporting():
        return gather(features, index).flatten(2) @ weight.flatten(0, 1)
    # Multiplying first leaves nothing gathered to be stored for the backward pass.
    total = gather(features @ weight[0], index[..., 0])
    for slot in range(1, len(weight)):
        total = total + gather(features @ weight[slot], index[..., slot])
    return total


def gather_max(features: Tensor, index: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        return gather(features, index).amax(dim=2)
    chunk_size = max(1, (1 << 24) // (len(index) * index.shape[2] * features.shape[2]))
    with torch.no_grad():
        argmax_indices = [
            chunk.gather(2, gather(features, chunk).argmax(dim=2))
            for chunk in index.split(chunk_size, dim=1)
        ]
    return features.gather(1, torch.cat(argmax_indices, dim=1))


def gather_sum(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """The (B, N, C) features at (B, M, K) indices, summed by (B, M, K) weights -> (B, M, C)."""
    total = gather(features, index[..., 0]) * weight[..., :1]
    for slot in range(1, index.shape[2]):
        total = total + gather(features, index[..., slot]) * weight[..., slot, None]
    return total


def linear_max(values: Tensor, weight: Tensor, with_statistics: bool) -> tuple[Tensor, ...]:
    """The maximum over K of (G, K, C) @ (C, O), and optionally the mean and covariance of C."""
    chunk_size = max(1, (1 << 24) // (values.shape[1] * weight.shape[1]))
    max_values = torch.cat(
        [(chunk @ weight).max(dim=1).values for chunk in values.split(chunk_size)]
    )
    if not with_statistics:
        return (max_values,)
    with torch.autocast(values.device.type, enabled=False):
        rows = values.flatten(0, 1).to(weight.dtype)
        mean = rows.mean(dim=0)
        centered = rows - mean
        return max_values, mean, centered.T @ centered / len(rows)
