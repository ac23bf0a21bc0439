"""From a run's config to its data, its untrained task, its callbacks and its logger."""

import re
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger
from torch import nn

from octant_cnn import ops
from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.pretrained import load_pretrained_weights
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.errors import InputError
from octant_cnn.loggers.guard import guard_logger
from octant_cnn.metadata import DataSchema, DatasetInfo, Preprocessing
from octant_cnn.models.complexity import count_multiply_adds
from octant_cnn.runs.datasets import create_datamodule
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.sizing import build_architecture
from octant_cnn.runs.targets import TARGET_KEY, instantiate_section
from octant_cnn.tasks import TASKS, Classification, Task
from octant_cnn.validation import translate_validation_errors

# In a scheduler's arguments, it stands for the number of optimiser steps in the run.
STEP_COUNT_PLACEHOLDER = "step_count"
_ACCURACY_METRIC = re.compile(r"/(oa|macc|accuracy|\w*iou\w*)$")
_OVERLAPPING_BLOCK_COUNT = 4  # that hold a point, when blocks overlap by half
_MAX_ROOM_DENSITY = 4096  # points a square metre; S3DIS has about ten times as many


def build_datamodule(config: RunConfig) -> PointCloudDataModule[Any]:
    """Reads no data."""
    return create_datamodule(
        config.dataset,
        config.datamodule_class,
        points=config.points,
        batch_size=config.batch_size,
        epoch_size=config.epoch_size,
        augment=config.recipe.augment,
        seed=config.seed,
        workers=config.workers,
        pretrained_card=config.pretrained,
        **({"voxels": True} if config.model.is_unet else {}),
    )


def build_model_card(config: RunConfig, info: DatasetInfo) -> ModelCard:
    """The card of the model that `config` trains on the data of `info`. A pure function."""
    augment, test = config.recipe.augment, config.effective_test
    # A recipe votes only over the transforms that it trains with.
    vote_turns = augment.turn == "any"
    votes = config.budget.votes if vote_turns or augment.resample else 1
    if config.model.is_unet:
        if not (info.partition and info.partition.kind == "voxels"):
            raise InputError(
                f"{config.describe_model()} needs whole rooms or scans, which this data lacks: "
                f"{info.description}"
            )
        votes, vote_turns = config.budget.votes, augment.turn != "none"
    elif info.partition:
        votes, vote_turns = _OVERLAPPING_BLOCK_COUNT, False
    has_blocks = info.partition and info.partition.kind == "columns"
    schema = info.model_dump(include=set(DataSchema.model_fields))
    if info.training_hashes and config.pretrained:  # its training files are no test files either
        inherited_hashes = config.pretrained.training_hashes or ()
        schema["training_hashes"] = sorted({*info.training_hashes, *inherited_hashes})
    return ModelCard(
        **schema,
        architecture=build_architecture(config, info),
        preprocessing=Preprocessing(
            points=config.points,
            resample=augment.resample,
            votes=votes if test.voting else 1,
            vote_turns=vote_turns,
            blocking=info.partition,
            # The authors' protocol, without voting, sends every point through the network.
            max_density=_MAX_ROOM_DENSITY if has_blocks and test.voting else None,
        ),
        dataset=config.dataset,
        turn_degrees=test.turn_degrees or 0,
        trained_on=info.description,
    )


def build_task(config: RunConfig, datamodule: PointCloudDataModule[Any]) -> Task:
    """The task for the data of `datamodule`, with the weights of any `init_from`."""
    card = build_model_card(config, datamodule.info)

    def build_scheduler(optimizer: Any) -> Any:
        section = {
            key: _count_steps(task.trainer, config) if value == STEP_COUNT_PLACEHOLDER else value
            for key, value in config.scheduler.items()
        }
        return _call_target("scheduler", section, optimizer)

    components: dict[str, Any] = {
        "optimizer": partial(_call_target, "optimizer", config.optimizer)
        if config.optimizer
        else None,
        "scheduler": build_scheduler if config.scheduler else None,
        "loss": instantiate_section("loss", config.loss) if config.loss else None,
    }
    torch.manual_seed(config.seed)
    with translate_validation_errors(config.describe_model()):
        task: Task = TASKS[config.task.name](
            card,
            config.recipe,
            seed=config.seed,
            test_only_class_names=datamodule.info.test_only_class_names,
            trust=config.trust,
            cuda_graph=config.cuda_graph,
            tf32=config.tf32,
            **components,
        )
    if config.test.robustness and isinstance(task, Classification):
        task.enable_robustness_test()
    if config.pretrained_path:
        load_pretrained_weights(task.network, card, config.pretrained_path)
    return task


def _count_steps(trainer: Any, config: RunConfig) -> int:
    step_count = int(trainer.estimated_stepping_batches)
    # That started the loader, before a resumed run has its epoch. Lightning now sets it up again.
    trainer.fit_loop._combined_loader = None
    # The runner gives its Trainer `max_steps` only when training starts.
    limit = config.trainer.model_dump().get("max_steps", -1)
    return min(step_count, limit) if limit > 0 else step_count


def _call_target(key: str, section: dict[str, Any], argument: Any) -> Any:
    """Call the section's target on `argument`, and report a rejected setting under `key`."""
    factory = instantiate_section(key, section, partial=True)
    try:
        return factory(argument)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: {error}") from error


def build_callbacks(config: RunConfig) -> list[Callback]:
    callbacks = []
    for name, section in config.callbacks.items():
        # Lightning's default, mode=min, would stop or save at the worst accuracy.
        is_monitoring = str(section.get(TARGET_KEY)).endswith(("EarlyStopping", "ModelCheckpoint"))
        monitor = str(section.get("monitor"))
        if is_monitoring and _ACCURACY_METRIC.search(monitor):
            section = {"mode": "max"} | section
        if is_monitoring and monitor.endswith("/loss") and section.get("mode") == "max":
            raise InputError(f"callbacks.{name}.monitor={monitor} needs callbacks.{name}.mode=min")
        callbacks.append(instantiate_section(f"callbacks.{name}", section))
        if not isinstance(callbacks[-1], Callback):
            raise InputError(f"callbacks.{name}: expected a pytorch_lightning.Callback")
    return callbacks


def build_loggers(config: RunConfig, run_directory: Path) -> list[Logger]:
    """The logger that `logger._target_` names, if any. Its `save_dir` is within `run_directory`."""
    if not (section := config.logger.instance):
        return []
    if "save_dir" in section:
        section = section | {"save_dir": str(run_directory / section["save_dir"])}
    logger = instantiate_section("logger", section)
    return [logger] if guard_logger(logger) else []


def count_flops(network: nn.Module, datamodule: PointCloudDataModule[Any]) -> int:
    """Twice the multiply-adds of one pass over one training sample. It changes no state."""
    datamodule.setup()
    arrays = datamodule.build_training_batch(np.zeros(1, int), np.random.default_rng(0))
    batch = {key: torch.tensor(array) for key, array in arrays.items()}
    inputs: list[torch.Tensor | None]
    if "points" in batch:  # a frustum: xyz and reflectance
        inputs = [*batch["points"].split([3, 1], dim=2), batch["class_index"]]
    else:
        inputs = [batch["xyz"], batch.get("features"), batch.get("category")]
    # The reference implementations spare a run on a GPU the compilation of the CPU kernels.
    # The U-Net searches on the CPU anyway, and its crops are too large for them.
    with nullcontext() if "sizes" in batch else ops.plain_only(), torch.random.fork_rng(devices=[]):
        return 2 * count_multiply_adds(network, *inputs)
