"""Compiling kernels once, and running them on as many threads as torch uses."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import FunctionType
from typing import Any

import joblib
import numba
import torch
from numba.core import event

from octant_cnn.ops.cpu.tape import tape

log = logging.getLogger(__name__)

# Called by kernels only. Without reference counts, threads do not contend for shared arrays.
jit_helper = numba.njit(
    nogil=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)

# Numba's fallback thread pool aborts when two threads enter it.
_pool_lock = threading.Lock()
_forked = False


def _mark_forked() -> None:
    global _forked
    _forked = True


with suppress(AttributeError):  # Windows does not fork
    os.register_at_fork(after_in_child=_mark_forked)

# Torch's default ignores a container's CPU quota, past which threads only wait for each other.
if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > joblib.cpu_count():
    torch.set_num_threads(joblib.cpu_count())


def get_thread_count() -> int:
    """Torch's thread count; one in a forked process, where OpenMP would abort."""
    return 1 if _forked else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


@cache
def _start_pool() -> None:
    # Numba shares torch's OpenMP runtime, and resets its thread count when it starts.
    thread_count = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(thread_count)


class _CompileNotice(event.Listener):
    announced = False

    def on_start(self, start_event: Any) -> None:
        if not self.announced and start_event.data["dispatcher"].__module__.startswith(__package__):
            self.announced = True
            log.info("Compiling the CPU kernels. This happens once; they are kept on disk.")

    def on_end(self, end_event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _run_parts(part_count: int, *arguments: Any) -> None:
    for part in numba.prange(part_count):
        _body(numba.int64(part), part_count, *arguments)  # type: ignore[name-defined]  # noqa: F821


class Kernel:
    """Wraps `body(part, part_count, *arguments)`, which computes one part of a job.

    Calling it with the arguments alone runs one part on each thread. Tensors become arrays.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.serial = numba.njit(body, nogil=True, error_model="numpy", cache=True)
        # The loop takes the body's file name, so that editing that file invalidates its cache.
        code = _run_parts.__code__.replace(co_filename=body.__code__.co_filename)
        scope = {"numba": numba, "_body": self.serial, "__name__": body.__module__}
        loop = FunctionType(code, scope)
        loop.__qualname__ = f"{body.__name__}_parallel"
        self.parallel = numba.njit(loop, nogil=True, parallel=True, cache=True)

    def __call__(self, *arguments: Any, part_count: int | None = None) -> None:
        arrays = [a.numpy() if isinstance(a, torch.Tensor) else a for a in arguments]
        if tape.steps is not None:
            tape.steps.append(partial(self._run, arrays, part_count or get_thread_count()))
        self._run(arrays, part_count or get_thread_count())

    def _run(self, arrays: list[Any], part_count: int) -> None:
        thread_count = get_thread_count()
        if thread_count == 1 or part_count == 1 or tape.is_serial:
            for part in range(part_count):
                self.serial(part, part_count, *arrays)
            return
        with _pool_lock:
            _start_pool()
            numba.set_num_threads(thread_count)
            self.parallel(part_count, *arrays)


@jit_helper
def get_part_range(part: int, part_count: int, total: int) -> tuple[int, int]:
    """The start and end of range `part`, of `part_count` nearly equal ones that cover `total`."""
    return part * total // part_count, (part + 1) * total // part_count
