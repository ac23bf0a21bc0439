"""The list of calls that a thread is recording, to which kernels and searches add themselves."""

import threading
from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor

Step = Callable[[], object]


class _Tape(threading.local):
    steps: list[Step] | None = None
    is_serial = False
    """Whether kernels run all their parts on this thread, which gives the same results."""


tape = _Tape()


def record_as_one_step[**Arguments](
    search: Callable[Arguments, Tensor],
) -> Callable[Arguments, Tensor]:
    """A decorator for a function that computes in NumPy, whose calls a recording cannot see."""

    @wraps(search)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Tensor:
        if torch.compiler.is_compiling() or (steps := tape.steps) is None:
            return search(*arguments, **options)
        tape.steps = None
        try:
            result = search(*arguments, **options)
        finally:
            tape.steps = steps
        steps.append(lambda: result.copy_(search(*arguments, **options)))
        return result

    return run
