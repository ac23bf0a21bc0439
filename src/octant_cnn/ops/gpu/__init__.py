"""Triton kernels for NVIDIA GPUs. Only this file can be imported without Triton."""

import logging
from functools import cache
from importlib.util import find_spec

import torch

log = logging.getLogger(__name__)

_MIN_ARCHITECTURE = 80


@torch.compiler.assume_constant_result
def runs_on(device_index: int) -> bool:
    """Whether Triton is installed, and can build kernels for this CUDA device."""
    return _probe_device(device_index)


@cache
def _probe_device(device_index: int) -> bool:
    if find_spec("triton") is None:
        return False
    try:
        from triton.runtime import driver

        with torch.cuda.device(device_index):
            target = driver.active.get_current_target()
    except Exception as error:  # Its driver needs a C compiler and Python's headers.
        log.warning("Triton cannot start, so the operators run in plain PyTorch: %s", error)
        return False
    return target.backend == "cuda" and target.arch >= _MIN_ARCHITECTURE
