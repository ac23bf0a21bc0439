"""The precision of float32 matrix products on CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def allow_tf32(enabled: bool) -> Iterator[None]:
    """Choose whether float32 matrix products on CUDA may run on tensor cores, in all threads."""
    matmul = torch.backends.cuda.matmul
    previous = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous
