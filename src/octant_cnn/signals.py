"""Ctrl-C and SIGTERM. Both stop a command at once, which is safe because every write is atomic."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

log = logging.getLogger(__name__)

_REQUEUE_TIMEOUT = 600  # seconds; longer than SLURM's usual grace time for a pre-empted job
_SIGNAL_DELIVERY_TIMEOUT = 1  # seconds between a child's SIGTERM and this process's
_DEFAULT_HANDLERS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}

_received_signals: list[int] = []


class StopSignal(KeyboardInterrupt):
    """`status` is the exit status that a shell reports for a process that the signal killed."""

    def __init__(self, signal_number: int) -> None:
        self.status = 128 + signal_number


def _handle_signal(signal_number: int, frame: FrameType | None) -> None:
    # A second SIGTERM, such as one that a launcher forwards, must not abort the cleanup.
    is_repeated = bool(_received_signals) and signal_number == signal.SIGTERM
    _received_signals.append(signal_number)
    if not is_repeated:
        raise KeyboardInterrupt


def raise_if_interrupted() -> None:
    """Raise `StopSignal` if a signal has arrived. Libraries sometimes suppress an interrupt."""
    if _received_signals:
        raise StopSignal(_received_signals[0]) from None


@contextmanager
def preserve_signal_handlers() -> Iterator[None]:
    """Restore all signal handlers when the block ends."""
    original_handlers = {
        signal_number: signal.getsignal(signal_number) for signal_number in signal.valid_signals()
    }
    try:
        yield
    finally:
        for signal_number, handler in original_handlers.items():
            if handler is not None and signal.getsignal(signal_number) is not handler:
                signal.signal(signal_number, handler)


@contextmanager
def _silence_unraisable_interrupts() -> Iterator[None]:
    """Python prints and drops a finalizer's exception. `raise_if_interrupted` repeats it."""
    original_hook = sys.unraisablehook

    def report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            original_hook(unraisable)

    sys.unraisablehook = report_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = original_hook


def has_external_sigterm_handler() -> bool:
    """Whether a launcher such as submitit handles SIGTERM in this process."""
    handler = signal.getsignal(signal.SIGTERM)
    return callable(handler) and handler is not _handle_signal


@contextmanager
def defer_failure_until_requeue() -> Iterator[None]:
    """Keep a pre-empted job alive until submitit receives its signal to requeue.

    SLURM first sends SIGTERM to every process of the job. submitit ignores it, but DDP processes
    and loader workers exit, which would fail the job before that second signal.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or not has_external_sigterm_handler()
    ):
        yield
        return
    handler: Any = signal.getsignal(signal.SIGTERM)
    terminated = threading.Event()

    def record_sigterm(signal_number: int, frame: FrameType | None) -> None:
        terminated.set()
        handler(signal_number, frame)

    signal.signal(signal.SIGTERM, record_sigterm)
    try:
        yield
    except (Exception, SystemExit) as error:
        # submitit's own handler ends the job with a numeric status or with its own error type.
        if isinstance(error, SystemExit):
            is_failure = isinstance(error.code, str)
        else:
            is_failure = not type(error).__module__.startswith("submitit")
        if is_failure and not terminated.is_set():
            time.sleep(_SIGNAL_DELIVERY_TIMEOUT)
        if is_failure and terminated.is_set():
            log.info("SIGTERM stopped a process of this job; waiting for the signal to requeue.")
            _wait_for_requeue()
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)


def _wait_for_requeue() -> None:
    deadline = time.monotonic() + _REQUEUE_TIMEOUT
    while (remaining := deadline - time.monotonic()) > 0:
        try:
            time.sleep(remaining)
        except RuntimeError as error:  # torch's SIGCHLD handler reports each loader worker
            if "DataLoader worker" not in str(error):
                raise


@contextmanager
def handle_stop_signals() -> Iterator[None]:
    """After SIGINT or SIGTERM the block raises `StopSignal`, in place of any other outcome.

    A handler that is already installed stays: submitit must outlive SIGTERM to requeue its job.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    unhandled_signals = [
        n for n, default in _DEFAULT_HANDLERS.items() if signal.getsignal(n) == default
    ]
    if not (on_main_thread and unhandled_signals):
        yield
        return
    with preserve_signal_handlers(), _silence_unraisable_interrupts():
        for signal_number in unhandled_signals:
            signal.signal(signal_number, _handle_signal)
        try:
            yield
        finally:
            try:
                raise_if_interrupted()
            finally:
                _received_signals.clear()
