"""Logging and error reporting that all commands share."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from octant_cnn.console import err
from octant_cnn.errors import EXPECTED_ERRORS, format_error
from octant_cnn.signals import handle_stop_signals, raise_if_interrupted


@atexit.register
def _skip_final_collection() -> None:
    """Walking all of torch's objects would add half a second to every command."""
    if "triton" not in sys.modules:  # it would report its objects as leaked
        gc.freeze()


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        err.print(prefix + record.getMessage())


def enable_console_logging() -> None:
    """Send the package's log to the terminal."""
    log = logging.getLogger("octant_cnn")
    log.setLevel(logging.INFO)
    log.propagate = False
    if not any(isinstance(handler, _ConsoleHandler) for handler in log.handlers):
        log.addHandler(_ConsoleHandler())


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an expected error as one message, and exit with status 1."""
    enable_console_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a file or class name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except Exception as error:
        raise_if_interrupted()
        if not isinstance(error, EXPECTED_ERRORS):
            raise
        err.print(f"error: {format_error(error)}")
        sys.exit(1)


@contextmanager
def report_errors() -> Iterator[None]:
    """End the process with a short message and a non-zero status, in place of a traceback."""
    try:
        with handle_stop_signals(), exit_on_error():
            yield
    except KeyboardInterrupt as interrupt:
        err.print("interrupted")
        sys.exit(getattr(interrupt, "status", 130))
