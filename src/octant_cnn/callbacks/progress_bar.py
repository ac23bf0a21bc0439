"""Lightning's progress bar, on the console that also prints the log."""

from typing import Any

from pytorch_lightning.callbacks import RichProgressBar

from octant_cnn.console import err


class ProgressBar(RichProgressBar):
    """Counts epochs from 1, as the log does."""

    # The base class assigns rich's global console, whose bar the log's lines would overwrite.
    _console: Any = property(lambda _: err, lambda *_: None)

    def _get_train_description(self, current_epoch: int) -> str:
        return f"epoch {current_epoch + 1}/{self.trainer.max_epochs}"
