"""Stopping between batches after a signal whose exception a library has swallowed."""

from typing import Any

from pytorch_lightning import Callback

from octant_cnn.signals import raise_if_interrupted


class SignalCheck(Callback):
    def on_train_batch_end(self, *_: Any) -> None:
        raise_if_interrupted()

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        raise_if_interrupted()

    on_test_batch_end = on_validation_batch_end
