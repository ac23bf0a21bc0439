"""Selecting, locking and initializing the directory of a run. Only rank zero does this."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from octant_cnn.io.atomic import write_text
from octant_cnn.reporting.record import CONFIG_FILE, Metrics, RunRecord
from octant_cnn.runs import run_directory
from octant_cnn.runs.identity import format_run_name
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.selection import (
    Selection,
    append_current_fingerprint,
    describe_code_change,
    select_directory,
)

log = logging.getLogger(__name__)


class RunStore:
    """The directories of the run `record`. `in_sweep` makes `output_dir` their parent."""

    def __init__(self, config: RunConfig, record: RunRecord, in_sweep: bool) -> None:
        self.config, self.record = config, record
        (self.fingerprint,) = record.code_fingerprints
        self.has_siblings = in_sweep or config.output_dir == run_directory.DEFAULT_PARENT
        self.base_directory = config.output_directory
        if self.has_siblings:
            self.base_directory /= format_run_name(config, record.id)

    def _read_base_record(self) -> RunRecord | None:
        exists = (self.base_directory / RunRecord.file_name).exists()
        return RunRecord.read(self.base_directory) if exists else None

    def can_use_stored_run(self) -> bool:
        """Whether the base directory holds this run, and the command would resume or report it."""
        if not (stored := self._read_base_record()) or stored.id != self.record.id:
            return False
        if (selection := self._select_directory()).directory != self.base_directory:
            selection.log_notice()
        return selection.directory == self.base_directory

    def find_shorter_run(self) -> RunRecord | None:
        """The base directory's run, if it has finished the same network with fewer epochs."""
        stored, record = self._read_base_record(), self.record
        if not stored or stored.id == record.id or stored.epochs >= record.epochs:
            return None
        fields = {"task", "model", "ablation"}
        is_same_network = stored.model_dump(include=fields) == record.model_dump(include=fields)
        is_finished = (self.base_directory / Metrics.file_name).exists()
        return stored if is_same_network and is_finished else None

    def _select_directory(self) -> Selection:
        return select_directory(
            self.base_directory,
            partial(run_directory.read_stored_run, run_id=self.record.id),
            fingerprint=self.fingerprint,
            reuse=self.config.reuse,
            allow_siblings=self.has_siblings,
        )

    def open_directory(self, resources: ExitStack) -> Selection:
        """Select the run's directory and, unless its run is finished, lock it in `resources`."""
        # A finished run is only read, so its directory may be read-only.
        if (selection := self._select_directory()).is_finished:
            return selection
        if self.has_siblings:
            lock_file = self.config.output_directory / ".locks" / self.record.training_id
            resources.enter_context(run_directory.hold_lock(lock_file))
            selection = self._select_directory()
        resources.enter_context(run_directory.hold_lock(selection.directory / ".lock"))
        return self._select_directory()

    def initialize_directory(
        self, directory: Path, record: RunRecord, effective_config: dict[str, Any]
    ) -> None:
        """Write the records, and find the checkpoint to continue from."""
        checkpoint = directory / run_directory.CHECKPOINT
        run_directory.clear_partial_files(directory)
        origin = None
        if checkpoint.exists():
            origin = run_directory.read_stored_run(directory, record.id)
            log.info("Resuming from %s.", checkpoint)
        elif self.has_siblings:
            origin = run_directory.find_matching_checkpoint(
                directory, record.training_id, self.fingerprint, self.config.reuse
            )
        if origin:
            earlier = origin.code_fingerprints
            fingerprints = append_current_fingerprint(earlier, self.fingerprint)
            record = record.model_copy(update={"code_fingerprints": fingerprints})
            if not origin.is_from(self.fingerprint):
                change = describe_code_change(earlier, self.fingerprint)
                log.warning("the checkpoint was trained by %s; run.json records both", change)
        record.write(directory)
        text = yaml.safe_dump(effective_config, sort_keys=False, default_flow_style=None)
        write_text(directory / CONFIG_FILE, text)
        if origin and origin.directory != directory:
            run_directory.copy_checkpoint(origin.directory, directory)
