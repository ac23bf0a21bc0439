"""Recognising a network that failed to learn, from its run's records."""

from collections.abc import Mapping

from octant_cnn.reporting.history import History

_MIN_FRACTION_ABOVE_CHANCE = 0.1  # of the range from chance to a perfect result
_MIN_EPOCHS_FOR_TREND = 3
_MIN_FRACTION_OF_BEST = 0.5


def get_training_accuracy(history: History) -> float | None:
    """That of the last epoch."""
    return history[-1].get("train/accuracy") if history else None


def describe_failure(
    metrics: Mapping[str, float], history: History, best_accuracy: float, is_pretrained: bool
) -> str:
    """Why the network failed to learn. Empty if nothing shows that.

    `best_accuracy` is the highest training accuracy among the runs of the same conditions.
    """
    split = "val" if "val/macc" in metrics else "test"
    class_count = sum(key.startswith(f"{split}/accuracy/") for key in metrics)
    if class_count > 1 and (macc := metrics.get(f"{split}/macc")) is not None:
        chance = 1 / class_count
        if macc < chance + _MIN_FRACTION_ABOVE_CHANCE * (1 - chance):
            return f"{split}/macc is {macc:.1%}, and guessing gives {chance:.1%}"
    losses = [row["train/loss"] for row in history if "train/loss" in row]
    if len(losses) >= _MIN_EPOCHS_FOR_TREND and losses[-1] >= losses[0] and not is_pretrained:
        return f"train/loss went from {losses[0]:.3g} to {losses[-1]:.3g}"
    accuracy = get_training_accuracy(history)
    if accuracy is not None and accuracy < _MIN_FRACTION_OF_BEST * best_accuracy:
        return f"train/accuracy is {accuracy:.1%}, and another run reaches {best_accuracy:.1%}"
    return ""
