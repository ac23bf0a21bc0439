"""Atomic writes: a target has either its old content or the complete new content."""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_PREFIX = ".partial-"

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SHORT_WRITE = re.compile(r"\d+ requested and \d+ written")  # NumPy sets no errno


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path to create, as a file or a directory, and rename it to `target`.

    It is in the directory of `target`, because a rename is atomic only within one file system.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield temporary_path
        for path in temporary_path.rglob("*") if temporary_path.is_dir() else [temporary_path]:
            if path.is_file():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        os.replace(temporary_path, target)
    except OSError as error:
        if error.errno is None and _SHORT_WRITE.fullmatch(str(error)):
            cause = "the write was cut short; is the disk full?"
            raise OSError(errno.ENOSPC, cause, str(target)) from error
        # A failed write has no filename, and the temporary one means nothing to a user.
        if error.errno in _DISK_FULL_ERRNOS or str(error.filename).startswith(str(temporary_path)):
            error.filename = str(target)
        raise
    finally:
        with suppress(OSError):  # must not mask the original exception
            remove_path(temporary_path)


def get_final_path(path: Path) -> Path:
    """The target of `path` if `write_atomically` yielded it, and otherwise `path`."""
    return path.with_name(re.sub(rf"^{re.escape(PARTIAL_PREFIX)}[0-9a-f]{{8}}-", "", path.name))


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    """Write `text` to `target` atomically, as UTF-8."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(target: Path, content: object) -> None:
    """Write `content` to `target` atomically, as indented JSON. NaN is rejected."""
    write_text(target, json.dumps(content, indent=2, allow_nan=False) + "\n")
