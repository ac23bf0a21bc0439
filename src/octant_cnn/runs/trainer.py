"""Lightning's Trainer, set up to be quiet and to leave files and signals to us."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import CheckpointIO, LayerSync
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch import nn

from octant_cnn.callbacks.progress_bar import ProgressBar
from octant_cnn.callbacks.signal_check import SignalCheck
from octant_cnn.checkpoint.serialization import read_checkpoint, save_checkpoint
from octant_cnn.console import err
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.errors import InputError
from octant_cnn.metadata import Split
from octant_cnn.ops.norm import enable_sync_batch_norm
from octant_cnn.runs.distributed import DistributedContext
from octant_cnn.signals import preserve_signal_handlers
from octant_cnn.tasks import Task
from octant_cnn.validation import translate_validation_errors

# The run directory, the metrics or resuming would be wrong if these changed.
_FIXED_ARGUMENTS = {"use_distributed_sampler": False}
_REJECTED_ARGUMENTS = {
    *_FIXED_ARGUMENTS,
    "logger",
    "enable_checkpointing",
    "callbacks",
    "plugins",
    "fast_dev_run",
    "overfit_batches",
    "barebones",
    "limit_test_batches",
}
_QUIET_DEFAULTS = {"enable_model_summary": False, "num_sanity_val_steps": 0}
# Processes are started in one way, whichever of these is named.
_STRATEGIES = ("auto", "ddp", "ddp_spawn", "ddp_find_unused_parameters_true")
# The others would round the coordinates, or widen the weights.
_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
_SHORT_PRECISIONS = ("32", "bf16", "16")
# Buffers are synchronized once an epoch, not at every step. Torch 2.13 renamed the argument.
_NO_BUFFER_SYNC: dict[str, Any] = {
    "forward_sync_buffers" if torch.__version__ >= "2.13" else "broadcast_buffers": False
}


class _AtomicCheckpointIO(CheckpointIO):
    """Lightning's own save goes through /tmp, and can lose the previous checkpoint."""

    def __init__(self, context: DistributedContext) -> None:
        self.context = context

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        save_checkpoint(checkpoint, Path(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        try:
            checkpoint = self.context.run_on_rank_zero(lambda: read_checkpoint(Path(path)))
            if "loops" not in checkpoint:
                raise InputError(f"{path}: holds no state of training")
        except InputError as error:
            raise InputError(f"{error}; without this file the run starts anew") from error
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink()


class _SyncBatchStatistics(LayerSync):
    """In place of torch's SyncBatchNorm, which rejects CPUs and which no fused layer can use."""

    def apply(self, model: nn.Module) -> nn.Module:
        enable_sync_batch_norm(model, True)
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        enable_sync_batch_norm(model, False)
        return model


class _StepLimit(Callback):
    """Sets `max_steps` late. Known at a resume, it makes Lightning end the saved epoch again."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        trainer.fit_loop.epoch_loop.max_steps = self.steps


def check_arguments(arguments: dict[str, Any]) -> None:
    parameters = inspect.signature(Trainer).parameters
    for key, value in arguments.items():
        if key not in parameters:
            raise InputError(f"trainer.{key}: Lightning's Trainer has no such argument")
        if key in _REJECTED_ARGUMENTS:
            raise InputError(
                f"trainer.{key} cannot be set; for a quick run use budget=smoke or dataset.limit"
            )
        with translate_validation_errors(f"trainer.{key}={value}"):
            config: Any = {"arbitrary_types_allowed": True}
            TypeAdapter(parameters[key].annotation, config=config).validate_python(
                value, strict=True
            )
        if key == "strategy" and value not in _STRATEGIES:
            raise InputError(f"trainer.strategy={value}: expected one of {', '.join(_STRATEGIES)}")
        if key == "precision" and str(value) not in _PRECISIONS + _SHORT_PRECISIONS:
            raise InputError(
                f"trainer.precision={value}: expected one of {', '.join(_PRECISIONS)}, "
                "which keep coordinates in float32"
            )


def build_trainer(
    arguments: dict[str, Any],
    context: DistributedContext,
    callbacks: Sequence[Callback],
    loggers: Sequence[Logger] = (),
) -> Trainer:
    """A Trainer of `arguments`, with a progress bar on a terminal and no checkpoint of its own."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    arguments = _QUIET_DEFAULTS | arguments | _FIXED_ARGUMENTS
    has_bar = err.is_terminal and arguments.get("enable_progress_bar") is not False
    callbacks = [*callbacks, SignalCheck()]
    if has_bar:
        callbacks.append(ProgressBar())
    arguments |= {
        "logger": list(loggers) or False,
        "enable_progress_bar": has_bar,
        "enable_checkpointing": any(isinstance(c, Checkpoint) for c in callbacks),
    }
    plugins: list[Any] = [_AtomicCheckpointIO(context), context.launcher or LightningEnvironment()]
    if arguments.pop("sync_batchnorm", False):
        plugins.append(_SyncBatchStatistics())
    if (steps := arguments.get("max_steps", -1)) > 0:
        callbacks, arguments["max_steps"] = [_StepLimit(steps), *callbacks], -1
    arguments |= _build_strategy_arguments(arguments, context)
    try:
        trainer = Trainer(**arguments, plugins=plugins, callbacks=list(callbacks))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error
    # Lightning's handler of SIGTERM exits with status 0 before submitit can requeue the job, and
    # under DDP it starts a broadcast that the other processes do not expect.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def _build_strategy_arguments(
    arguments: dict[str, Any], context: DistributedContext
) -> dict[str, Any]:
    if context.world_size == 1:
        return {"strategy": "auto"}
    devices, devices_per_node = arguments.get("devices"), context.world_size // context.node_count
    return {
        "strategy": DDPStrategy(
            **_NO_BUFFER_SYNC,
            find_unused_parameters="unused" in arguments.get("strategy", ""),
        ),
        "devices": devices if isinstance(devices, list) else devices_per_node,
        "num_nodes": context.node_count,
    }


@contextmanager
def guard_trainer_call() -> Iterator[None]:
    """Around `fit` and `test`. Lightning would end Ctrl-C with status 1, and ignore the next."""
    try:
        with warnings.catch_warnings(), preserve_signal_handlers():
            # Hints at more workers or devices, which the settings choose on purpose.
            warnings.simplefilter("ignore", PossibleUserWarning)
            # Lightning 2.6 still instantiates this class, which torch has deprecated.
            warnings.filterwarnings("ignore", ".*LeafSpec")
            warnings.filterwarnings("ignore", "Total length of `list` across ranks is zero")
            warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
            # The gradient scaler of 16-mixed skips the first optimiser steps.
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except RuntimeError as error:
        if not str(error).startswith("Early stopping conditioned on metric"):
            raise
        raise InputError(f"callbacks: {error}; val/* needs dataset.val_fraction") from error


def evaluate_splits(
    trainer: Trainer, task: Task, datamodule: PointCloudDataModule[Any], splits: Sequence[Split]
) -> dict[str, float]:
    """The content of `metrics.json` for `splits`, in full precision."""
    metrics: dict[str, float] = {}
    for split in splits:
        run_loop = trainer.test if split == "test" else trainer.validate
        loader = datamodule.build_evaluation_loader(split, trainer.global_rank, trainer.world_size)
        # Other loggers would record the metrics of `train` under `val/`.
        loggers, trainer.loggers = trainer.loggers, [] if split == "train" else trainer.loggers
        with guard_trainer_call():
            run_loop(task, loader, verbose=False)
        trainer.loggers = loggers
        metrics |= {f"{split}/{key}": value for key, value in task.metrics.items()}
    metrics.pop("train/loss", None)  # that key is the last epoch's loss in the history
    return metrics
