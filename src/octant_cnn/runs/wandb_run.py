"""The group, name and config under which a run appears in wandb."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from octant_cnn.loggers.history import MetricsHistory
from octant_cnn.loggers.wandb import WandbHistoryLogger
from octant_cnn.loggers.wandb_session import WandbDestination, open_wandb_session
from octant_cnn.reporting.record import RunRecord
from octant_cnn.reporting.settings import describe_settings, format_settings, select_row_settings
from octant_cnn.runs.run_config import LoggerConfig, RunConfig
from octant_cnn.runs.selection import Selection


def build_destination(options: LoggerConfig, directory: Path, group: str) -> WandbDestination:
    """`group` is the default for `logger.group`."""
    return WandbDestination(directory, options.entity, options.project, options.group or group)


def _build_wandb_config(config: RunConfig, directory: Path) -> dict[str, Any]:
    """The record, and the `row` by which a dashboard averages over seeds."""
    record = RunRecord.read(directory)
    swept = select_row_settings(config.job.swept_values)
    # One group may hold a table at several budgets, whose rows must not be averaged.
    others = {key: value for key, value in describe_settings(record).items() if key not in swept}
    return record.model_dump(exclude={"format_version", "seconds", "best_epoch"}) | {
        "ablation": "+".join(record.ablation) or "none",
        "directory": directory.name,
        "row": format_settings(swept | others),
    }


@contextmanager
def open_wandb_logger(
    config: RunConfig,
    selection: Selection,
    history: MetricsHistory,
    effective_config: dict[str, Any],
) -> Iterator[WandbHistoryLogger | None]:
    """The logger of the selected directory. None if wandb cannot start, or has all of the run."""
    options, job, directory = config.logger, config.job, selection.directory
    destination = build_destination(options, directory, job.sweep_name or config.task.name)
    # A finished run is sent again when the user renames or tags it.
    revision = " ".join(filter(None, [options.name, *options.tags]))
    if selection.is_finished and destination.has_received(revision):
        yield None
        return
    name = " ".join(filter(None, [options.name, format_settings(job.swept_values)]))
    with open_wandb_session(
        destination,
        revision,
        name=name or directory.name,
        tags=options.tags,
        job_type=config.model.name,
        config=_build_wandb_config(config, directory) | {"settings": effective_config},
    ) as session:
        yield WandbHistoryLogger(session, directory, history) if session else None
