"""Launching a kernel."""

from typing import Any

import torch
import triton
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *others: Any, **options: Any) -> None:
    """Run `kernel` on the device of its tensors, which Triton would take to be the current one.

    Kernels know no strides, so inputs are made contiguous, and outputs must be so already.
    """
    arguments = [a.contiguous() if isinstance(a, Tensor) else a for a in (first, *others)]
    with torch.cuda.device_of(first):
        kernel[grid](*arguments, **{"enable_fp_fusion": True} | options)


def choose_block_size(size: int, minimum: int, maximum: int) -> int:
    """The power of two that covers `size`, kept within bounds."""
    return min(max(triton.next_power_of_2(size), minimum), maximum)
