"""Schedules of the learning rate and the batch-norm momentum, as functions of training progress."""

import math
from typing import Any, Literal, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from octant_cnn.errors import InputError
from octant_cnn.validation import Config


class TrainingLength(NamedTuple):
    step_count: float  # optimiser steps in the whole run; infinite if it has no limit
    samples_per_step: int  # over all processes


class StepSchedule(Config):
    """The paper's: the learning rate and the momentum step down by the samples seen."""

    kind: Literal["steps"]
    factor: PositiveFloat
    rate_every: PositiveInt
    momentum_every: PositiveInt
    samples: PositiveInt

    def _count_samples(self, step: int, length: TrainingLength) -> float:
        return step * max(length.samples_per_step, self.samples / length.step_count)

    def compute_learning_rate(self, peak: float, step: int, length: TrainingLength) -> float:
        decay_count = self._count_samples(step, length) // self.rate_every
        return max(peak * self.factor**decay_count, min(peak, 1e-5))

    def compute_momentum(self, step: int, length: TrainingLength) -> float:
        return max(0.5 * 0.5 ** (self._count_samples(step, length) // self.momentum_every), 0.01)


class _FixedMomentumSchedule(Config):
    def compute_momentum(self, step: int, length: TrainingLength) -> float:
        return 0.1


class ConstantSchedule(_FixedMomentumSchedule):
    kind: Literal["constant"]

    def compute_learning_rate(self, peak: float, step: int, length: TrainingLength) -> float:
        return peak


class CosineSchedule(_FixedMomentumSchedule):
    """A linear warm-up over the fraction `warm_up` of all steps, and then a cosine decay."""

    kind: Literal["cosine"]
    warm_up: float = Field(default=0.1, ge=0, lt=1)

    def compute_learning_rate(self, peak: float, step: int, length: TrainingLength) -> float:
        if math.isinf(length.step_count):
            raise InputError("a cosine schedule needs the Trainer's max_epochs or max_steps")
        progress = (step + 0.5) / length.step_count
        if progress < self.warm_up:
            return peak * progress / self.warm_up
        decay_progress = (progress - self.warm_up) / (1 - self.warm_up)
        return peak * (1 + math.cos(math.pi * decay_progress)) / 2


Schedule = StepSchedule | CosineSchedule | ConstantSchedule
SCHEDULES: dict[str, type[Schedule]] = {
    "steps": StepSchedule,
    "cosine": CosineSchedule,
    "constant": ConstantSchedule,
}


class RecipeScheduler(LRScheduler):
    """Applies `schedule` to each parameter group, once `seek` has given it the run's length.

    It has no state to save, as its position is the trainer's `global_step`. So a checkpoint that
    holds no scheduler, as in format version 1, also resumes at the right learning rate.
    """

    def __init__(self, optimizer: Optimizer, schedule: Schedule) -> None:
        self.schedule = schedule
        self.length: TrainingLength | None = None
        super().__init__(optimizer)

    def seek(self, step: int, length: TrainingLength) -> None:
        self.last_epoch, self.length = step, length
        for group, learning_rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = learning_rate

    def get_lr(self) -> list[Any]:
        if (length := self.length) is None:
            return list(self.base_lrs)
        compute = self.schedule.compute_learning_rate
        return [compute(float(peak), self.last_epoch, length) for peak in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {}
