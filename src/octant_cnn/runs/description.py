"""Describing a run: its record, its summary in the terminal, and the command that continues it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from octant_cnn.console import out
from octant_cnn.metadata import DatasetInfo
from octant_cnn.models.complexity import count_parameters
from octant_cnn.reporting.record import RunRecord
from octant_cnn.runs import provenance
from octant_cnn.runs.code_fingerprint import get_code_fingerprint
from octant_cnn.runs.identity import compute_identity, select_distinguishing_overrides
from octant_cnn.runs.overrides import split_override
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.run_directory import MODEL
from octant_cnn.runs.targets import iterate_targets
from octant_cnn.tasks import Task


def build_record(
    config: RunConfig, overrides: Sequence[str], task: Task, info: DatasetInfo
) -> RunRecord:
    """The record before training. It names no hardware until a Trainer has chosen the device."""
    targets = [
        *iterate_targets(config.components),
        *filter(None, [config.model.target, config.dataset.target]),
    ]
    return RunRecord(
        **compute_identity(config, task.card, info.fingerprint)._asdict(),
        task=config.task.name,
        model=config.model.name,
        ablation=list(config.ablation),
        recipe=config.recipe.name,
        budget=config.budget.name,
        seed=config.seed,
        test_area=config.test_area,
        dataset=config.dataset.name,
        data_description=info.description,
        data_fingerprint=info.fingerprint,
        overrides=select_distinguishing_overrides(overrides),
        epochs=config.trainer.max_epochs,
        parameters=count_parameters(task.network),
        code_fingerprints=[get_code_fingerprint(targets)],
        commit=provenance.get_commit(),
        versions=provenance.get_versions(),
        hardware="",
    )


def print_summary(config: RunConfig, record: RunRecord, directory: Path) -> None:
    area = "" if record.test_area is None else f"; testing on area {record.test_area}"
    ablation = ",".join(record.ablation) or "none"
    lines = {
        "run": f"task={record.task} model={record.model} ablation={ablation} "
        f"recipe={record.recipe} budget={record.budget} seed={record.seed}",
        "data": record.data_description + area,
        "network": f"{record.parameters:,} parameters, on {config.points} points",
        "training": f"{record.epochs} epochs in batches of {config.batch_size}, "
        f"on {record.hardware}",
        "output": str(directory),
    }
    out.print("\n".join(f"{name:9}{text}" for name, text in lines.items()))


def format_continuation(config: RunConfig, overrides: Sequence[str], epoch_count: int) -> str:
    """The command that trains `epoch_count` more epochs from the model in `output_dir`."""
    directory = config.output_directory
    changes = {
        "init_from": directory / MODEL,
        "trainer.max_epochs": epoch_count,
        "output_dir": f"{directory if directory.name else directory.resolve()}-continued",
    }
    kept = [override for override in overrides if split_override(override)[0] not in changes]
    added = (f"{key}={value}" for key, value in changes.items())
    return shlex.join(["octant-train", *config.job.flags, *kept, *added])
