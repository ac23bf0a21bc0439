"""The peak memory that a computation adds to a process, whatever its earlier peak."""

import ctypes
import gc
import math
import platform
import re
from collections.abc import Callable
from pathlib import Path

import torch


def track_peak_memory(device: str) -> Callable[[], float]:
    """A function that returns the peak increase since this call in MB, or NaN where it is unknown.

    It counts resident memory, so scratch space outside of tensors too. On a GPU it counts tensors.
    """
    gc.collect()
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        allocated = torch.cuda.memory_allocated()
        return lambda: (torch.cuda.max_memory_allocated() - allocated) / 1e6
    if platform.libc_ver()[0] != "glibc":
        return lambda: math.nan
    ctypes.CDLL(None).malloc_trim(0)  # otherwise reusing freed memory would not count
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    start = _read_peak_megabytes()
    return lambda: _read_peak_megabytes() - start


def _read_peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6
