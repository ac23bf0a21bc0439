"""One call of `octant-predict`: its inputs, and which outputs it may write or skip."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from octant_cnn.console import err, out, track_progress
from octant_cnn.errors import EXPECTED_ERRORS, InputError, format_error
from octant_cnn.inference.model import Model
from octant_cnn.io.clouds.listing import is_scan_collection, require_cloud_files
from octant_cnn.io.hashing import hash_file, hash_values
from octant_cnn.io.manifest import OutputManifest

DEFAULT_OUTPUT_DIRECTORY = Path("outputs/predict")


@dataclass
class PredictionJob:
    """The inputs under `source` and where their results go."""

    model: Model
    model_hash: str
    source: Path
    output: Path | None
    overwrite: bool = False
    read_options: dict[str, Any] = field(default_factory=dict)
    failed_count: int = 0
    skipped_count: int = 0
    manifest: OutputManifest = field(default_factory=OutputManifest)
    _input_ids: set[tuple[int, int]] = field(default_factory=set)

    @property
    def name(self) -> str:
        return Path(os.path.abspath(self.source)).name

    def list_inputs(self) -> list[Path]:
        """The scans under `source`, without the unmodified results of earlier calls."""
        if not is_scan_collection(self.source):
            return [self.source]
        paths = require_cloud_files(self.source, include_unsupported=True)
        output = (self.output or DEFAULT_OUTPUT_DIRECTORY).resolve()
        if not output.is_relative_to(self.source.resolve()):
            return paths
        inputs = [
            path
            for path in paths
            if not path.resolve().is_relative_to(output) or self.manifest.get_job_hash(path) is None
        ]
        return inputs or paths

    def protect_inputs(self, paths: Iterable[Path]) -> None:
        """Make `check_target` reject these files, under any name or link."""
        self._input_ids |= {_get_file_id(path) for path in paths if path.exists()}

    def compute_hash(self, inputs: Sequence[Path], *options: object) -> str:
        """A hash of everything that determines a result."""
        return hash_values(
            self.model_hash, self.read_options, list(map(hash_file, inputs)), *options
        )

    def check_target(self, target: Path, job_hash: str) -> bool:
        """Return whether `target` is finished. Raise if it is neither finished nor replaceable."""
        if target.is_dir():
            raise InputError(f"{target}: is a directory; expected the name of a file")
        if not os.path.lexists(target):
            return False
        if target.exists() and _get_file_id(target) in self._input_ids:
            raise InputError(f"{target}: would overwrite the input; choose another output=")
        if target == self.output:
            recorded_hash = self.manifest.get_job_hash(target)
        else:
            recorded_hash = self.manifest.check_replaceable(target, "octant-predict")
        if self.overwrite or recorded_hash == job_hash:
            return not self.overwrite
        cause = ", from another input, model or options" * (recorded_hash is not None)
        raise InputError(f"{target}: exists{cause}; choose another output=, or add overwrite=true")

    def process_items[Item](
        self, items: Sequence[Item], process: Callable[[Item], None], noun: str = "files"
    ) -> None:
        """In a directory, a bad input is reported and the others are still processed."""
        if not is_scan_collection(self.source):
            return process(items[0])
        for item in track_progress(items, noun.capitalize()):
            try:
                process(item)
            except EXPECTED_ERRORS as error:
                err.print(f"error: {format_error(error)}")
                self.failed_count += 1
            except MemoryError:
                err.print(f"error: {item}: does not fit in memory; split it into tiles")
                self.failed_count += 1
        skipped = f"; {self.skipped_count} were already finished" * bool(self.skipped_count)
        out.print(f"Processed {len(items) - self.failed_count} of {len(items)} {noun}{skipped}")


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
