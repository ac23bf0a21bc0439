"""An exponential moving average of the weights.

Lightning's `WeightAveraging` keeps its average on the CPU or reads a counter from the device, so
it stalls a GPU at every step.
"""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

_WARM_UP_STEP_COUNT = 10


def _list_tensors(module: LightningModule) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


class WeightAverage(Callback):
    """Validates with the average, and leaves it in the module when `fit` ends.

    The decay after n steps is `min(decay, n / (n + 10))`, so that a short run forgets its initial
    weights. Batch-norm statistics are averaged too. Tensors are only ever changed in place, as a
    captured CUDA step requires.
    """

    def __init__(self, decay: float = 0.999) -> None:
        if not 0 < decay < 1:
            raise ValueError(f"decay={decay}: expected a value between 0 and 1")
        self.decay = decay
        self._averages: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self._averages}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._averages = state_dict["averages"]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._tensors = _list_tensors(module)
        self._averages = [t.to(module.device, copy=True) for t in self._averages or self._tensors]

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._previous_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if (step := trainer.global_step) > self._previous_step:  # not while gradients accumulate
            decay = min(self.decay, step / (step + _WARM_UP_STEP_COUNT))
            torch._foreach_lerp_(self._averages, self._tensors, 1 - decay)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.world_size > 1:  # each process has its own batch-norm statistics
            for average in self._averages:
                torch.distributed.broadcast(average, src=0)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            for tensor, average in zip(self._tensors, self._averages, strict=True):
                current = tensor.clone()
                tensor.copy_(average)
                average.copy_(current)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_validation_start(trainer, module)  # swaps them back

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning has moved the module to the CPU, which replaces its tensors.
        for tensor, average in zip(_list_tensors(module), self._averages, strict=True):
            tensor.copy_(average)
