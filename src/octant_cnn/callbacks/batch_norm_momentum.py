"""Scheduling the momentum of batch norm."""

import math
from collections.abc import Mapping
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from octant_cnn.optim.schedulers import Schedule, TrainingLength


def measure_training_length(trainer: Trainer, batch: Mapping[str, Any]) -> TrainingLength:
    """The length of the run that `trainer` has started, if its batches are as large as `batch`."""
    batch_size = next(len(values) for values in batch.values() if isinstance(values, Tensor))
    step_count = trainer.estimated_stepping_batches
    return TrainingLength(
        step_count if step_count > 0 else math.inf,
        batch_size * trainer.world_size * trainer.accumulate_grad_batches,
    )


class BatchNormMomentum(Callback):
    """Sets the momentum of every `BatchNorm1d` to that of `schedule`, before each step."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._length: TrainingLength | None = None
        self._momentum: float | None = None

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._length = self._length or measure_training_length(trainer, batch)
        momentum = self.schedule.compute_momentum(trainer.global_step, self._length)
        if momentum != self._momentum:
            self._momentum = momentum
            for child in module.modules():
                if isinstance(child, nn.BatchNorm1d):
                    child.momentum = momentum
