"""Keeping the weights of the best validation epoch."""

from typing import Any

from pytorch_lightning import Callback, Trainer

from octant_cnn.errors import InputError


class BestEpoch(Callback):
    """Keeps the weights with the highest `metric`, or the lowest `val/loss`. Ties keep the first.

    They are part of each checkpoint. Lightning's `ModelCheckpoint` refers to a second file by its
    absolute path, which a kill or a moved run directory leaves out of step with `last.ckpt`.
    """

    def __init__(self, metric: str) -> None:
        self.metric, self._sign = metric, -1 if metric == "val/loss" else 1
        self._best: dict[str, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best = state_dict

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if (value := task.metrics.get(self.metric.removeprefix("val/"))) is None:
            keys = ", ".join(f"val/{key}" for key in task.metrics if "/" not in key)
            raise InputError(f"checkpoint_metric={self.metric}: expected one of {keys}")
        if not self._best or self._sign * value > self._sign * self._best["value"]:
            weights = {k: v.to("cpu", copy=True) for k, v in task.network.state_dict().items()}
            self._best = {"epoch": trainer.current_epoch + 1, "value": value, "weights": weights}

    def restore_weights(self, task: Any) -> int:
        """Load the best weights into the network of `task`, and return their epoch."""
        if not self._best:
            raise InputError(f"checkpoint_metric={self.metric}: no epoch was validated")
        task.network.load_state_dict(self._best["weights"])
        return self._best["epoch"]
