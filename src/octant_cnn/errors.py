"""Errors that a user can correct. Commands print them without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """A setting or file is invalid. The message names it and the cause."""


class RunError(RuntimeError):
    """A run cannot continue, although its input was valid."""


EXPECTED_ERRORS = (InputError, RunError, OSError)


def format_error(error: Exception) -> str:
    """The message for `error`, as "FILE: cause" for an `OSError`."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def format_names(names: Sequence[str]) -> str:
    """The first three names, for an error message."""
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
