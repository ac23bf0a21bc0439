"""The tensors that kernels read and write. Page faults took up to a third of a training step."""

import ctypes
import mmap
import sys
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_HUGE_PAGE = 2 << 20
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options

if sys.platform == "linux":
    _libc = ctypes.CDLL(None)
    # Keep up to 256 MB of freed memory, which the next step would have to fault in again. Setting
    # one threshold stops the other from adapting, so that one gets the value it would reach.
    _libc.mallopt(_TRIM_THRESHOLD, 256 << 20)
    _libc.mallopt(_MMAP_THRESHOLD, 32 << 20)


def allocate_float32(shape: Sequence[int]) -> Tensor:
    """An uninitialised tensor. A large one requests huge pages, as NumPy's arrays do."""
    out = torch.empty(shape, dtype=torch.float32, device="cpu")
    if sys.platform == "linux" and out.nbytes >= 2 * _HUGE_PAGE:
        padding = -out.data_ptr() % mmap.PAGESIZE
        start = ctypes.c_void_p(out.data_ptr() + padding)
        size = ctypes.c_size_t(out.nbytes - padding)
        _libc.madvise(start, size, mmap.MADV_HUGEPAGE)
    return out


def as_row_matrix(values: Tensor) -> np.ndarray:
    """(..., C) as (R, C). NumPy reshapes several times as fast as torch, and records nothing."""
    array = values.contiguous().numpy()
    return array.reshape(-1, array.shape[-1])
