"""Text files: UTF-8, with or without a byte-order mark, and with any line ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from octant_cnn.errors import InputError


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` or a decoding error into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error})") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text ({error.reason})") from error


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file whose encoding the user can state. A decoding error names `encoding=`."""
    with translate_read_errors(path), path.open(encoding=encoding or "utf-8-sig") as file:
        try:
            yield file
        except UnicodeError as error:
            raise build_encoding_error(path, encoding, getattr(error, "reason", error)) from error


def build_encoding_error(path: Path, encoding: str | None, cause: object) -> InputError:
    return InputError(
        f"{path}: is not {encoding or 'UTF-8'} text ({cause}); save it as UTF-8, or name its "
        "encoding with encoding=, such as encoding=cp1252 or encoding=utf-16"
    )


def check_encoding(encoding: str | None) -> None:
    """Raise unless `encoding` is None or the name of a text codec."""
    try:
        "x".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"encoding={encoding}: expected a name such as cp1252 or utf-16") from None


def read_text(path: Path, errors: str = "strict") -> str:
    """The content of a UTF-8 file. `errors` is the decoder's error handler."""
    with translate_read_errors(path):
        return path.read_text(encoding="utf-8-sig", errors=errors)


def read_lines(path: Path) -> list[str]:
    """The stripped non-blank lines. Raises if there are none."""
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise InputError(f"{path}: is empty")
    return lines


def escape_spreadsheet_cell(cell: str) -> str:
    """Escape a CSV cell, so that a spreadsheet does not evaluate it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
