"""The directory that one run alone may write."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from octant_cnn.callbacks.result_writer import RESULTS_DIRECTORY
from octant_cnn.errors import InputError
from octant_cnn.io.atomic import PARTIAL_PREFIX, remove_path, write_atomically
from octant_cnn.reporting.history import HISTORY_FILE, STEPS_FILE
from octant_cnn.reporting.pictures import CAPTIONS
from octant_cnn.reporting.predictions import PREDICTIONS_FILE
from octant_cnn.reporting.record import CONFIG_FILE, Confusion, EvaluationRecord, Metrics, RunRecord
from octant_cnn.reporting.samples import SAMPLES_FILE
from octant_cnn.runs.selection import StoredResult

log = logging.getLogger(__name__)

CHECKPOINT, MODEL = "last.ckpt", "model.pt"
DEFAULT_PARENT = "outputs"

OUTPUT_NAMES = (
    *(CHECKPOINT, MODEL, CONFIG_FILE, HISTORY_FILE, STEPS_FILE),
    *(kind.file_name for kind in (Metrics, RunRecord, Confusion, EvaluationRecord)),
    *(SAMPLES_FILE, PREDICTIONS_FILE, RESULTS_DIRECTORY),
    *(f"{name}.png" for name in CAPTIONS),
)


@contextmanager
def hold_lock(lock_file: Path) -> Iterator[None]:
    """Hold a lock that the system frees when the process dies, waiting for it if need be."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Another process is working on this run; waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def reject_foreign_files(directory: Path) -> None:
    if taken := [name for name in OUTPUT_NAMES if (directory / name).exists()]:
        raise InputError(
            f"{directory} already holds {taken[0]} from elsewhere; choose another output_dir"
        )


def read_stored_run(directory: Path, run_id: str) -> StoredResult | None:
    """The run `run_id` in `directory`, or None if that is unused. Other content is rejected."""
    try:
        reject_foreign_files(directory)
        return None
    except InputError:
        # A run writes its record first, so this order holds while another process starts it.
        if not (directory / RunRecord.file_name).exists():
            raise
    if (record := RunRecord.read(directory)).id != run_id:
        raise InputError(
            f"{directory} holds a run with other settings or data; choose another output_dir"
        )
    return _to_stored_result(directory, record)


def clear_partial_files(directory: Path) -> None:
    # Other directories inside this one may belong to runs that are writing.
    for own in (directory, directory / RESULTS_DIRECTORY, directory / "wandb"):
        for abandoned in list(own.glob(f"{PARTIAL_PREFIX}*")):
            remove_path(abandoned)


def find_matching_checkpoint(
    directory: Path, training_id: str, fingerprint: str, reuse: bool
) -> StoredResult | None:
    """A finished run beside `directory` that differs only in its testing.

    It must be of this code unless `reuse` is set.
    """
    matches = []
    for sibling in sorted(directory.parent.iterdir()):
        with suppress(InputError, FileNotFoundError, NotADirectoryError, PermissionError):
            if (sibling / Metrics.file_name).exists() and (sibling / CHECKPOINT).exists():
                record = RunRecord.read(sibling)
                if record.training_id == training_id:
                    matches.append(_to_stored_result(sibling, record))
    accepted = [match for match in matches if reuse or match.is_from(fingerprint)]
    return max(accepted, key=lambda match: match.is_from(fingerprint), default=None)


def copy_checkpoint(source_directory: Path, directory: Path) -> None:
    with write_atomically(directory / CHECKPOINT) as partial:
        shutil.copyfile(source_directory / CHECKPOINT, partial)
    log.info("The weights are those of %s.", source_directory)


def _to_stored_result(directory: Path, record: RunRecord) -> StoredResult:
    return StoredResult(directory, record.code_fingerprints, directory / Metrics.file_name)
