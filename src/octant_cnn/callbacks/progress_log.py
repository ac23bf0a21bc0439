"""A line of metrics and the remaining time after an epoch, and a warning before a long run."""

import logging
import math
import time
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from octant_cnn.loggers.history import MetricsHistory
from octant_cnn.reporting.durations import format_duration

log = logging.getLogger(__name__)

_LONG_RUN_SECONDS = 3600
_MIN_SECONDS_BETWEEN_LINES = 15
_TIMED_BATCHES = range(2, 6)  # the first batches also load or compile kernels


class ProgressLog(Checkpoint):
    """As a `Checkpoint`, it is called after `history` has the epoch's row.

    `is_visible` turns the lines on, and `advice` follows the warning of a long run on a CPU.
    """

    def __init__(self, history: MetricsHistory, is_visible: bool, advice: str = "") -> None:
        self.history, self.is_visible, self.advice = history, is_visible, advice

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._step_count, self._batch_count = int(trainer.estimated_stepping_batches), 0
        self._last_line_time, self._start_time = -math.inf, time.monotonic()

    def _estimate_remaining_seconds(self, trainer: Trainer) -> float:
        timed_count = max(self._batch_count - _TIMED_BATCHES.start, 1)
        batch_seconds = (time.monotonic() - self._start_time) / timed_count
        remaining_steps = self._step_count - trainer.global_step
        return batch_seconds * remaining_steps * trainer.accumulate_grad_batches

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._batch_count += 1
        if self._batch_count <= _TIMED_BATCHES.start:
            self._start_time = time.monotonic()
        if self._batch_count == _TIMED_BATCHES.stop and module.device.type == "cpu":
            seconds = self._estimate_remaining_seconds(trainer)
            if seconds > _LONG_RUN_SECONDS and trainer.is_global_zero:
                duration = format_duration(seconds)
                log.warning(f"this will take about {duration} on this CPU{self.advice}")

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        row, now = self.history.rows[-1], time.monotonic()
        is_too_soon = now - self._last_line_time < _MIN_SECONDS_BETWEEN_LINES
        if not self.is_visible or (is_too_soon and row["epoch"] != trainer.max_epochs):
            return
        self._last_line_time = now
        metrics = [f"{key} {value:.3f}" for key, value in row.items() if "/" in key]
        remaining = f"{format_duration(self._estimate_remaining_seconds(trainer))} left"
        log.info("  ".join([f"epoch {row['epoch']}/{trainer.max_epochs}", *metrics, remaining]))
