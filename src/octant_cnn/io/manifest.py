"""The record of which output files a command wrote, so that it replaces no other file.

Each output directory has one hidden manifest, with a JSON line for each file written. Lines are
only appended, so concurrent commands need no lock. A file is an output if any line has its name and
its content hash.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_atomically
from octant_cnn.io.hashing import hash_file

MANIFEST_NAME = ".octant-outputs"

_Entries = defaultdict[str, dict[str, str]]  # file name -> content hash -> job hash


class OutputManifest:
    """A view of the manifests of any number of directories. Each is read once."""

    def __init__(self) -> None:
        self._directories: dict[Path, _Entries] = {}

    @contextmanager
    def write_output(self, path: Path, job_hash: str = "") -> Iterator[Path]:
        """As `write_atomically`. The file is recorded before the rename, in case of a kill.

        `job_hash` identifies the inputs and options that produce the file.
        """
        with write_atomically(path) as temporary_path:
            yield temporary_path
            self._append_entry(path, hash_file(temporary_path), job_hash)

    def record_output(self, path: Path) -> None:
        """Record the existing file at `path`."""
        self._append_entry(path, hash_file(path), "")

    def get_job_hash(self, path: Path) -> str | None:
        """The hash recorded for `path`, or None if the file is unrecorded or was modified."""
        job_hashes = self._load_entries(path.parent).get(path.name)
        return job_hashes.get(hash_file(path)) if job_hashes and path.is_file() else None

    def is_recorded(self, path: Path) -> bool:
        return path.name in self._load_entries(path.parent)

    def check_replaceable(self, path: Path, command: str) -> str | None:
        """Raise unless `path` is absent (returns None) or an unmodified output (its job hash)."""
        if not os.path.lexists(path):
            return None
        if (job_hash := self.get_job_hash(path)) is not None:
            return job_hash
        cause = "was modified after" if self.is_recorded(path) else "there is no record that"
        raise InputError(
            f"{path}: exists, and {cause} {command} wrote it; move it, or choose another output"
        )

    def _append_entry(self, path: Path, content_hash: str, job_hash: str) -> None:
        self._load_entries(path.parent)[path.name][content_hash] = job_hash
        with (path.parent / MANIFEST_NAME).open("a", encoding="ascii") as file:
            # The leading newline terminates a line that a full disk truncated.
            file.write("\n" + json.dumps([path.name, content_hash, job_hash]))

    def _load_entries(self, directory: Path) -> _Entries:
        directory = Path(os.path.realpath(directory))
        if directory not in self._directories:
            entries = self._directories[directory] = defaultdict(dict)
            with suppress(FileNotFoundError, NotADirectoryError):
                for line in (directory / MANIFEST_NAME).read_bytes().splitlines():
                    with suppress(ValueError, TypeError):
                        name, content_hash, job_hash = json.loads(line)
                        entries[name][content_hash] = job_hash
        return self._directories[directory]
