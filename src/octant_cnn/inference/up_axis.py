"""Detecting a shape that probably does not stand upright."""

from typing import NamedTuple

import numpy as np
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.inference.shapes import classify_shapes
from octant_cnn.io.clouds.frame import get_axis_mapping
from octant_cnn.preprocessing.shapes import rotate_shape

# By how much each axis must raise the top probability. Most files that are not z-up are y-up.
_MIN_GAINS = {"y": 0.05, "x": 0.35, "-y": 0.35, "-x": 0.35, "-z": 0.35}


class UpAxisGuess(NamedTuple):
    axis: str
    class_index: int
    probability: float


def _build_rotation(up: str) -> np.ndarray:
    rotation = np.zeros((3, 3), np.float32)
    for column, (axis, sign) in enumerate(get_axis_mapping(up)):
        rotation[axis, column] = sign
    return rotation


def guess_other_up_axis(
    network: nn.Module, shape: np.ndarray, card: ModelCard, probabilities: np.ndarray
) -> UpAxisGuess | None:
    """An up axis that gives `shape` another class, likelier than any in `probabilities`."""
    thresholds = {up: probabilities.max() + gain for up, gain in _MIN_GAINS.items()}
    if not (axes := [up for up, threshold in thresholds.items() if threshold < 1]):
        return None
    shapes = [rotate_shape(shape, _build_rotation(up), card.channels) for up in axes]
    preprocessing = card.preprocessing.model_copy(update={"votes": 1})
    rows = classify_shapes(network, shapes, preprocessing, channels=card.channels)
    guesses = [
        UpAxisGuess(up, int(row.argmax()), float(row.max()))
        for up, row in zip(axes, rows, strict=True)
        if row.max() > thresholds[up] and row.argmax() != probabilities.argmax()
    ]
    return max(guesses, key=lambda guess: guess.probability - _MIN_GAINS[guess.axis], default=None)
