"""The metrics of a confusion matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def compute_confusion_metrics(matrix: ArrayLike, class_names: Sequence[str]) -> dict[str, float]:
    """Return `oa`, `macc`, `miou`, `accuracy/<class>` and `iou/<class>` as fractions.

    `matrix` is (C, C), and its rows are the targets. A class without targets has no key and is
    excluded from the means, even if it was predicted. An empty matrix has no metrics.
    """
    counts = np.asarray(matrix, dtype=np.float64)
    expected = (len(class_names), len(class_names))
    if counts.shape != expected:
        raise ValueError(f"expected a confusion matrix of shape {expected}, got {counts.shape}")
    present = np.flatnonzero(counts.sum(axis=1)).tolist()
    if not present:
        return {}
    true_positives = counts.diagonal()[present]
    target_counts = counts.sum(axis=1)[present]
    predicted_counts = counts.sum(axis=0)[present]
    accuracy, iou = (
        true_positives / target_counts,
        true_positives / (target_counts + predicted_counts - true_positives),
    )
    metrics = {
        "oa": true_positives.sum() / target_counts.sum(),
        "macc": accuracy.mean(),
        "miou": iou.mean(),
    }
    for kind, values in (("accuracy", accuracy), ("iou", iou)):
        metrics |= {f"{kind}/{class_names[i]}": v for i, v in zip(present, values, strict=True)}
    return {key: float(value) for key, value in metrics.items()}
