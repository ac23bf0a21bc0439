"""Size checks that run before a file's content is read, and translation of parser errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from octant_cnn.errors import InputError

MAX_POINT_COUNT = 500_000_000
MAX_BYTES = 32 * 2**30


def check_file_size(path: Path) -> None:
    """Reject a file that is empty or larger than `MAX_BYTES`."""
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path}: is empty")
    check_unpacked_size(path, size)


def check_unpacked_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: has {size / 2**30:.1f} GiB, over the limit of {MAX_BYTES // 2**30} GiB; "
            "split it into tiles"
        )


def check_declared_count(
    path: Path, declared_count: int, max_count: int, item_name: str = "points"
) -> None:
    """Reject a header that declares more items than the file can hold, which is `max_count`."""
    if not 0 <= declared_count <= max_count:
        raise InputError(
            f"{path}: its header declares {declared_count:,} {item_name}, but the file holds "
            f"at most {max(max_count, 0):,}; it is truncated or corrupt"
        )


def check_surplus_points(path: Path, declared_count: int, surplus_count: int) -> None:
    """Reject a file that holds `surplus_count` more points than its header declares."""
    if surplus_count > 0:
        raise InputError(
            f"{path}: its header declares {declared_count:,} points, but the file holds "
            f"{declared_count + surplus_count:,}; correct the header, or export the file again"
        )


def check_point_count(path: Path, point_count: int) -> None:
    """Reject a file with no points, or with more than `MAX_POINT_COUNT`."""
    if not point_count:
        raise InputError(f"{path}: is empty; it holds no points")
    if point_count > MAX_POINT_COUNT:
        raise InputError(
            f"{path}: declares {point_count:,} points, over the limit of {MAX_POINT_COUNT:,}; "
            "if it is not corrupt, split it into tiles"
        )


@contextmanager
def translate_parse_errors(
    path: Path, format_name: str, *errors: type[Exception]
) -> Iterator[None]:
    """Convert a library's parse errors, and `errors`, into an `InputError` that names `path`."""
    error_types: tuple[type[Exception], ...] = (ValueError, EOFError, OverflowError, *errors)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        # A Rust panic derives from BaseException, and its class cannot be imported.
        if not (isinstance(error, error_types) or type(error).__name__ == "PanicException"):
            raise
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: is truncated or not a valid {format_name} file ({cause})"
        ) from error
