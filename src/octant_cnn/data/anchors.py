"""The weights of a dataset's labels, and the points that training samples are centred on."""

from collections.abc import Sequence

import numpy as np

from octant_cnn.preprocessing.scene import Scene

_ANCHOR_COUNT = 200_000
_PASSES_PER_EPOCH = 16


def count_epoch_samples(labelled_count: int, points_per_sample: int, min_count: int) -> int:
    """The number of tiles or crops in a full epoch."""
    return max(min_count, _PASSES_PER_EPOCH * labelled_count // points_per_sample)


def count_labels(scenes: Sequence[Scene], label_count: int) -> np.ndarray:
    """(scenes, label_count) point counts, without the unlabelled points."""
    return np.array(
        [np.bincount(s.labels.astype(np.int16) + 1, minlength=label_count + 1)[1:] for s in scenes]
    )


class Anchors:
    """Samples points by the square root of their label's weight, `frequency ** -balance`.

    `counts` comes from `count_labels`. `label_weights` has a mean of 1 over the points.
    """

    def __init__(self, scenes: Sequence[Scene], counts: np.ndarray, balance: float) -> None:
        totals = counts.sum(axis=0)
        weights = (totals.sum() / np.maximum(totals, 1)) ** balance
        self.label_weights = (weights / np.average(weights, weights=totals)).astype(np.float32)
        quotas = _ANCHOR_COUNT * counts * np.sqrt(weights) / (counts * np.sqrt(weights)).sum()
        quotas, anchors = np.ceil(quotas).astype(int), []
        for scene_index, label in zip(*np.nonzero(quotas), strict=True):
            indices = np.flatnonzero(scenes[scene_index].labels == label)
            quota = quotas[scene_index, label]
            indices = indices[np.arange(quota) * len(indices) // quota]
            anchors.append(np.column_stack([np.full(quota, scene_index), indices]))
        self._scenes, self._anchors = scenes, np.concatenate(anchors)

    def sample(self, rng: np.random.Generator) -> tuple[Scene, int]:
        """A scene, and the index of one of its labelled points."""
        scene_index, point_index = self._anchors[rng.integers(len(self._anchors))]
        return self._scenes[scene_index], point_index

    def get_point_weights(self, labels: np.ndarray) -> np.ndarray:
        """The weight of each of `labels` in the loss; 0 for -1."""
        return self.label_weights[labels] * (labels >= 0)
