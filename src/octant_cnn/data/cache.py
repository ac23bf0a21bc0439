"""Converted datasets, stored apart from their source files, which are often read-only."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import PARTIAL_PREFIX, remove_path, write_atomically, write_json
from octant_cnn.io.hashing import hash_file, hash_values
from octant_cnn.io.source_code import hash_package

# Seconds, on the coarsest file systems. A second write within it leaves the status unchanged.
_TIMESTAMP_RESOLUTION = 2.0
# The code that builds cache entries.
_BUILDER_PATHS = [
    Path(__file__).parents[1] / name
    for name in ("data", "io", "preprocessing", "metadata.py", "metrics/box_overlap.py")
]


def get_cache_directory() -> Path:
    return Path(os.environ.get("OCTANT_CACHE") or user_cache_path("octant_cnn"))


def hash_files(paths: Sequence[Path]) -> list[str]:
    """The content hash of each file. A file is read again only if its status has changed.

    The status includes the inode and the change time, which no copy or edit can preserve.
    """
    memo_path = get_cache_directory() / "file_hashes" / f"{hash_values(list(map(str, paths)))}.json"
    memo: dict[str, str] = {}
    with suppress(OSError, ValueError):
        memo = json.loads(memo_path.read_bytes())
    hashes, updated_memo = [], {}
    for path in paths:
        try:
            status = path.stat()
        except FileNotFoundError as error:
            raise InputError(f"{error.filename}: is missing") from error
        key = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"
        # On Windows, st_ctime is the creation time.
        is_stable = os.name != "nt" and time.time() - status.st_ctime > _TIMESTAMP_RESOLUTION
        hashes.append(memo.get(key) or hash_file(path))
        if is_stable:
            updated_memo[key] = hashes[-1]
    if updated_memo != memo:
        with suppress(OSError):  # a read-only cache still serves its entries
            write_json(memo_path, updated_memo)
    return hashes


def get_or_build_cache(
    name: str, key: object, sources: Iterable[Path], build: Callable[[Path], None]
) -> Path:
    """The directory that `build` fills, once for each content of `sources` and version of the code.

    `key` distinguishes the entries of one `name`, by the dataset's path and the settings.
    """
    paths = sorted(sources, key=str)
    code_hash = hash_values(*map(hash_package, _BUILDER_PATHS))
    parent = get_cache_directory() / name / hash_values(key)
    entry = parent / f"{code_hash}-{hash_values(list(map(str, paths)), hash_files(paths))}"
    if entry.is_dir():
        return entry
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent.with_suffix(".lock")):
        if not entry.is_dir():
            for abandoned in parent.glob(f"{PARTIAL_PREFIX}*"):
                remove_path(abandoned)
            with write_atomically(entry) as partial:
                partial.mkdir()
                build(partial)
            _remove_outdated_entries(entry, code_hash)
    return entry


def _remove_outdated_entries(entry: Path, code_hash: str) -> None:
    """Keeps the newest entry of other code, which a running job may still read."""
    siblings = sorted(set(entry.parent.iterdir()) - {entry}, key=os.path.getmtime)
    of_other_code = [path for path in siblings if not path.name.startswith(code_hash)]
    for outdated in set(siblings) - set(of_other_code[-1:]):
        remove_path(outdated)
