"""Stopping a run that has diverged, before a checkpoint can store its weights."""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from octant_cnn.errors import RunError

# Reading a loss stalls a GPU, so there the losses are summed and read at this interval.
_ACCELERATOR_CHECK_INTERVAL = 50


def build_divergence_error(epoch_index: int) -> RunError:
    saved = f"last.ckpt keeps epoch {epoch_index}" if epoch_index else "no epoch had ended"
    return RunError(
        f"the loss turned NaN or infinite in epoch {epoch_index + 1}, and {saved}; "
        "try a lower recipe.learning_rate"
    )


class FiniteCheck(Callback):
    """Raises `RunError` in all processes if a loss or a weight of any is NaN or infinite."""

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._loss_sum, self._step_count = torch.zeros((), device=module.device), 0

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Tensor) -> None:
        self._loss_sum += loss.detach()
        if module.device.type == "cpu" or self._step_count % _ACCELERATOR_CHECK_INTERVAL == 0:
            self._require_finite(trainer, self._loss_sum)
        self._step_count += 1

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.on_train_epoch_end(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._require_finite(trainer, self._loss_sum, *module.parameters(), *module.buffers())

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_epoch_start(trainer, module)  # a resumed run may start with its validation

    def _require_finite(self, trainer: Trainer, *tensors: Tensor) -> None:
        is_finite = bool(torch.stack([tensor.isfinite().all() for tensor in tensors]).all())
        if not trainer.strategy.reduce_boolean_decision(is_finite):
            raise build_divergence_error(trainer.current_epoch)
