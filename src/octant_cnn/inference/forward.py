"""Running a network on NumPy arrays."""

from typing import Any

import numpy as np
import torch
from torch import nn

_POINTS_PER_BATCH = 16384
_POINTS_PER_CUDA_BATCH = 1 << 17  # fixed, since results must not depend on the free memory


def get_batch_size(point_count: int) -> int:
    """The number of clouds of `point_count` points in one forward pass."""
    return max(1, _POINTS_PER_BATCH // point_count)


@torch.no_grad()
def run_network(network: nn.Module, **inputs: np.ndarray) -> Any:
    """The network's output for one batch of `inputs`, which are its keyword arguments."""
    device = next(network.parameters()).device
    return network(**{name: torch.tensor(array, device=device) for name, array in inputs.items()})


def compute_logits(network: nn.Module, **inputs: np.ndarray) -> torch.Tensor:
    """Float32 logits on the CPU for (B, N, ...) `inputs`, computed in batches of bounded size."""
    cloud_count, point_count, _ = inputs["xyz"].shape
    on_cuda = next(network.parameters()).is_cuda
    batch_size = (
        max(1, _POINTS_PER_CUDA_BATCH // point_count) if on_cuda else get_batch_size(point_count)
    )
    return torch.cat(
        [
            run_network(network, **{n: a[i : i + batch_size] for n, a in inputs.items()})
            .float()
            .cpu()
            for i in range(0, cloud_count, batch_size)
        ]
    )


def split_into_chunks(indices: np.ndarray, chunk_size: int) -> np.ndarray:
    """Split (N,) `indices` into (ceil(N / chunk_size), chunk_size). The last chunk wraps around."""
    return np.resize(indices, (-(-len(indices) // chunk_size), chunk_size))
