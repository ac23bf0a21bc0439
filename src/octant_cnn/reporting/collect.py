"""Finding the usable runs below a directory."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from octant_cnn.errors import InputError
from octant_cnn.io.walk import walk_directories
from octant_cnn.reporting.code_versions import CodeVersion, get_code_version
from octant_cnn.reporting.default_overrides import select_shortest_overrides
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.history import HISTORY_FILE, History, read_history
from octant_cnn.reporting.learning import describe_failure, get_training_accuracy
from octant_cnn.reporting.record import (
    ComplexityRecord,
    Confusion,
    EvaluationRecord,
    Metrics,
    RunRecord,
)
from octant_cnn.task_specs import TASK_SPECS

log = logging.getLogger(__name__)

_RUN_FILES = {RunRecord.file_name, Metrics.file_name, "last.ckpt"}


class Setting(NamedTuple):
    """The settings that all runs of one table have in common."""

    dataset: str
    recipe: str
    budget: str
    overrides: tuple[str, ...]
    data_fingerprint: str


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run directory and the content of its records."""

    directory: Path
    name: str  # `directory`, relative to the report's input
    record: RunRecord
    metrics: dict[str, float]
    confusion: Confusion | None
    history: History
    failure: str = ""  # why its network failed to learn

    @property
    def setting(self) -> Setting:
        record = self.record
        overrides = tuple(record.overrides)
        return Setting(
            record.dataset, record.recipe, record.budget, overrides, record.data_fingerprint
        )

    @property
    def key(self) -> tuple[str, CodeVersion]:
        """Equal for two copies of one run."""
        return self.record.id, get_code_version(self.record)

    @property
    def series_key(self) -> tuple[str, CodeVersion]:
        """Equal for runs that may be averaged."""
        return self.record.series_id, get_code_version(self.record)

    @property
    def is_tuning(self) -> bool:
        return not any(key.startswith("test/") for key in self.metrics)

    def replace_overrides(self, overrides: list[str]) -> "Run":
        return replace(self, record=self.record.model_copy(update={"overrides": sorted(overrides)}))


@dataclass
class Collection:
    """The results found below a directory, and the directories that were skipped."""

    runs: list[Run] = field(default_factory=list)
    complexities: dict[Path, ComplexityRecord] = field(default_factory=dict)  # by directory
    evaluations: dict[str, tuple[EvaluationRecord, dict[str, float]]] = field(default_factory=dict)
    """The results of `octant-eval`, by directory name. Only the robustness table shows them."""
    skipped: dict[str, str] = field(default_factory=dict)  # directory name -> reason


def collect_runs(root: Path, run_directories: set[Path] | None = None) -> Collection:
    """Read every run directory below `root`, or only those whose resolved path is in
    `run_directories`. A run that is found twice counts once.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a directory")
    collection = Collection()
    originals: dict[tuple[str, CodeVersion], Run] = {}

    def record_error(error: OSError) -> None:
        collection.skipped[_get_relative_name(Path(error.filename), root)] = str(error.strerror)

    for directory, files in walk_directories(root, record_error):
        if run_directories is not None and directory.resolve() not in run_directories:
            continue
        name = _get_relative_name(directory, root)
        try:
            if {EvaluationRecord.file_name, Metrics.file_name} <= set(files):
                metrics = Metrics.read(directory).root
                collection.evaluations[name] = EvaluationRecord.read(directory), metrics
            elif _RUN_FILES.intersection(files):
                run = _read_run(directory, name, files)
                original = originals.setdefault(run.key, run)
                if original is not run:
                    difference = "" if original.metrics == run.metrics else ", with other metrics"
                    collection.skipped[name] = f"the same run as {original.name}{difference}"
            elif ComplexityRecord.file_name in files:
                complexity = ComplexityRecord.read(directory)
                if complexity not in collection.complexities.values():
                    collection.complexities[directory] = complexity
        except (InputError, OSError) as error:
            collection.skipped[name] = str(error).replace(f"{directory}{os.sep}", "")
    runs = originals.values()
    overrides = select_shortest_overrides({run.directory: run.record for run in runs})
    collection.runs = _mark_failures([r.replace_overrides(overrides[r.directory]) for r in runs])
    return collection


def _mark_failures(runs: list[Run]) -> list[Run]:
    best_accuracies = defaultdict[Setting, float](float)
    for run in runs:
        accuracy = get_training_accuracy(run.history) or 0
        best_accuracies[run.setting] = max(best_accuracies[run.setting], accuracy)
    marked = []
    for run in runs:
        is_pretrained = any(text.startswith("init_from=") for text in run.record.overrides)
        best_accuracy = best_accuracies[run.setting]
        failure = describe_failure(run.metrics, run.history, best_accuracy, is_pretrained)
        marked.append(replace(run, failure=failure))
    return marked


def _get_relative_name(directory: Path, root: Path) -> str:
    return directory.relative_to(root).as_posix() if directory != root else root.resolve().name


def _read_run(directory: Path, name: str, files: list[str]) -> Run:
    if RunRecord.file_name not in files:
        raise InputError(f"it has no {RunRecord.file_name}")
    record = RunRecord.read(directory)
    if Metrics.file_name not in files:
        raise InputError(f"unfinished: it has no {Metrics.file_name}")
    confusion = Confusion.read(directory) if Confusion.file_name in files else None
    history = []
    try:
        history = read_history(directory) if HISTORY_FILE in files else []
    except (InputError, OSError) as error:
        log.warning("no curve from %s", escape_unprintable(str(error)))
    run = Run(directory, name, record, Metrics.read(directory).root, confusion, history)
    _validate_metrics(run)
    return run


def _validate_metrics(run: Run) -> None:
    if run.is_tuning:
        if not any(key.startswith("val/") for key in run.metrics):
            raise InputError(f"{Metrics.file_name} holds no metric")
        return
    for key, value in run.metrics.items():
        if key.startswith("test/") and not 0 <= value <= 1:
            raise InputError(
                f"{Metrics.file_name}: {key} is {value}, expected a fraction in [0, 1]"
            )
    spec = TASK_SPECS[run.record.task]
    headline = next(iter(spec.headline_metrics.values()))
    # Detection has no metric that every test set gives.
    if not spec.is_detector and headline not in run.metrics:
        raise InputError(f"{Metrics.file_name} lacks {headline}")
    if spec.is_partitioned and run.confusion is None:
        raise InputError(f"it has no {Confusion.file_name}")
