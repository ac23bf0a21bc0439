"""Sampling the loss, the learning rate and the gradient norm within epochs."""

import math
import time
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from octant_cnn.callbacks.batch_norm_momentum import measure_training_length
from octant_cnn.loggers.history import MetricsHistory

_TARGET_ROW_COUNT = 500


class StepRecorder(Callback):
    """Appends a row to `history.steps` every `interval` steps, and for each epoch's last step.

    By default the interval gives a run about 500 rows. The values stay on the device until the
    epoch or a validation interrupts training, and `samples_per_second` is the mean since the last
    such pause.
    """

    def __init__(self, history: MetricsHistory, interval: int | None = None) -> None:
        self.history, self.interval = history, interval
        self._pending: list[tuple[int, float, Tensor]] = []

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        default = math.ceil(trainer.estimated_stepping_batches / _TARGET_ROW_COUNT)
        self._interval = self.interval or max(default, 1)
        self._restart_clock(trainer)

    def _restart_clock(self, trainer: Trainer) -> None:
        self._start_step, self._start_time = trainer.global_step, time.perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self._restart_clock(trainer)

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        self.on_train_epoch_end(trainer, task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self._restart_clock(trainer)

    def on_train_batch_start(self, trainer: Trainer, task: Any, *_: Any) -> None:
        self._step = trainer.global_step + 1
        self._is_sampled = trainer.is_last_batch or self._step % self._interval == 0

    def on_before_optimizer_step(self, trainer: Trainer, task: Any, optimizer: Any) -> None:
        if self._is_sampled:  # a captured step skips this hook, and measures the norm itself
            task.measure_gradient_norm()

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._is_sampled and trainer.global_step == self._step:
            # Lightning has divided the loss by this.
            loss = outputs["loss"].float() * trainer.accumulate_grad_batches
            values = torch.stack([loss, task.gradient_norm])
            self._pending.append((self._step, float(task.step_learning_rate), values))
            self._samples_per_step = measure_training_length(trainer, batch).samples_per_step

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if not self._pending:
            return
        steps, learning_rates, values = zip(*self._pending, strict=True)
        host_values = torch.stack(values).tolist()  # waits for the device, before the clock is read
        sample_count = (trainer.global_step - self._start_step) * self._samples_per_step
        throughput = sample_count / (time.perf_counter() - self._start_time)
        for step, learning_rate, (loss, norm) in zip(
            steps, learning_rates, host_values, strict=True
        ):
            row = {"loss": loss, "learning_rate": learning_rate, "gradient_norm": norm}
            row["samples_per_second"] = throughput
            self.history.add_step(trainer.current_epoch + 1, step, row)
        self._pending.clear()
