"""Rejecting a run before it writes anything."""

import torch

from octant_cnn.errors import InputError
from octant_cnn.reporting.metric_keys import list_validation_keys
from octant_cnn.runs.applicability import check_choices
from octant_cnn.runs.builder import build_datamodule
from octant_cnn.runs.datasets import BUILTIN_TARGETS
from octant_cnn.runs.job import SearchError
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.sizing import build_network
from octant_cnn.runs.trainer import check_arguments


def check_config(config: RunConfig) -> None:
    """Reject what can be rejected before any data is read."""
    check_arguments(config.trainer.model_dump())
    check_choices(config)
    _check_checkpoint_metric(config)
    with torch.device("meta" if config.model.target is None else "cpu"):
        build_network(config)
    datamodule = build_datamodule(config)
    # The user's files, or the user's class, may have a validation split of their own.
    if config.dataset.target in BUILTIN_TARGETS and not datamodule.reads_user_files:
        check_validation_split(config, datamodule.val_fraction > 0)


def _check_checkpoint_metric(config: RunConfig) -> None:
    keys = [*list_validation_keys(config.task.name), "val/loss"]
    if config.checkpoint_metric not in (None, *keys):
        raise InputError(
            f"checkpoint_metric={config.checkpoint_metric}: expected a validation metric of "
            f"task={config.task.name}: {', '.join(keys)}"
        )


def check_validation_split(config: RunConfig, has_validation: bool) -> None:
    """Reject the settings that need a validation split, if the data has none."""
    if has_validation:
        return
    if config.job.is_search:
        raise SearchError(
            "hydra/sweeper=optuna needs dataset.val_fraction: it never optimises a test metric"
        )
    if config.checkpoint_metric:
        raise InputError("checkpoint_metric needs dataset.val_fraction")
    if not config.effective_test.enabled:
        raise InputError("test.enabled=false needs dataset.val_fraction, or nothing is evaluated")
