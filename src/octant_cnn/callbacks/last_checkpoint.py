"""Saving `last.ckpt` after each epoch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint


class LastCheckpoint(ModelCheckpoint):
    """Saves to `path`. `run_on_rank_zero` runs the write, and raises its error in all processes."""

    def __init__(self, path: Path, run_on_rank_zero: Callable[[Callable[[], None]], None]) -> None:
        super().__init__(path.parent, save_on_train_epoch_end=True, enable_version_counter=False)
        self.path, self._run_on_rank_zero = path, run_on_rank_zero

    def state_dict(self) -> dict[str, Any]:
        return {}  # the base class stores absolute paths, and run directories get moved

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["should_stop"] = trainer.should_stop

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # Otherwise a run that stopped early would train on when it resumes for its test.
        trainer.should_stop = checkpoint.get("should_stop", False)

    def _save_topk_checkpoint(self, trainer: Trainer, monitor_candidates: Any) -> None:
        # `Trainer.save_checkpoint` leaves the other processes in a barrier if the write fails.
        checkpoint = trainer._checkpoint_connector.dump_checkpoint()
        self._run_on_rank_zero(lambda: trainer.strategy.save_checkpoint(checkpoint, self.path))
        self._last_global_step_saved = trainer.global_step
