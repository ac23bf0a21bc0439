"""`metrics.csv` and `steps.csv`. Lightning's `CSVLogger` deletes its file when a run resumes."""

import csv
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger

from octant_cnn.io.atomic import write_text
from octant_cnn.reporting.history import HISTORY_FILE, STEPS_FILE, History


def _round_to_float32(value: Any) -> float:
    return float(f"{float(value):.7g}")


class MetricsHistory(Checkpoint):
    """A row of the logged metrics for each epoch, rows for some steps, and the elapsed time.

    Checkpoints hold all three. As a `Checkpoint`, it is called after the module has logged the
    epoch's metrics.
    """

    def __init__(self) -> None:
        self.rows: History = []
        self.steps: History = []
        self._start_time, self._earlier_seconds = time.monotonic(), 0.0
        self._has_validated = False

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._start_time

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.rows, "steps": self.steps, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self._earlier_seconds = state_dict["history"], state_dict["seconds"]
        self.steps = state_dict.get("steps", [])  # format version 1 has none

    def add_step(self, epoch: int, step: int, values: dict[str, float]) -> None:
        rounded = {key: _round_to_float32(value) for key, value in values.items()}
        self.steps.append({"epoch": epoch, "step": step, **rounded})

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._has_validated = False

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._has_validated = True

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        row: dict[str, float] = {"epoch": trainer.current_epoch + 1}
        metrics = trainer.callback_metrics
        for key in sorted(metrics, key=lambda key: key.startswith("val/")):
            # Lightning keeps the last validation's metrics through epochs that have none.
            if self._has_validated or not key.startswith("val/"):
                row[key] = _round_to_float32(metrics[key])
        self.rows.append(row)


class HistoryLogger(Logger):
    """Writes `history` into `directory` when it has grown, which is just after its checkpoint.

    `run_on_rank_zero` runs the write, and raises its error in all processes.
    """

    def __init__(
        self,
        history: MetricsHistory,
        directory: Path,
        run_on_rank_zero: Callable[[Callable[[], None]], None],
    ) -> None:
        super().__init__()
        self.history, self.directory, self._run_on_rank_zero = history, directory, run_on_rank_zero
        self._written_row_count = 0

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run directory has them in `config.yaml`."""

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        if len(self.history.rows) > self._written_row_count:
            self._written_row_count = len(self.history.rows)
            self._run_on_rank_zero(self.write)

    def write(self) -> None:
        for name, rows in ((STEPS_FILE, self.history.steps), (HISTORY_FILE, self.history.rows)):
            if rows:
                text, columns = io.StringIO(), list({key: None for row in rows for key in row})
                writer = csv.DictWriter(text, columns, lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
                write_text(self.directory / name, text.getvalue())
