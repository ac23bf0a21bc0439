"""Whether an operator runs on its kernels or on its reference implementation."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import torch
from torch import Tensor

from octant_cnn.ops.cpu import search as cpu_search
from octant_cnn.ops.reference import search as reference_search

kernels_allowed = True

_TRITON_DTYPES = torch.float32, torch.bfloat16, torch.float16


@contextmanager
def plain_only() -> Iterator[None]:
    """Run every operator on its reference implementation, in all threads of the process."""
    global kernels_allowed
    previous, kernels_allowed = kernels_allowed, False
    try:
        yield
    finally:
        kernels_allowed = previous


def can_use_numba(*tensors: Tensor) -> bool:
    """Whether kernels are allowed, and each tensor is float32, on a CPU and not empty."""
    if torch.compiler.is_compiling() or not kernels_allowed:
        return False
    return all(t.is_cpu and t.dtype == torch.float32 and t.numel() for t in tensors)


def has_triton(tensor: Tensor) -> bool:
    """Whether the Triton kernels can run on the device of `tensor`."""
    if not tensor.is_cuda:
        return False
    from octant_cnn.ops import gpu

    return gpu.runs_on(tensor.device.index)


def can_use_triton(*tensors: Tensor) -> bool:
    """Whether kernels are allowed, and Triton supports each tensor's device, dtype and size."""
    supported = all(has_triton(t) and t.dtype in _TRITON_DTYPES and t.numel() for t in tensors)
    return supported and kernels_allowed


def select_search_backend(xyz: Tensor) -> ModuleType:
    """The search kernels for the device of `xyz`, or else the reference implementations."""
    if kernels_allowed and xyz.is_cpu:
        return cpu_search
    if kernels_allowed and has_triton(xyz):
        from octant_cnn.ops.gpu import search as gpu_search

        return gpu_search
    return reference_search
