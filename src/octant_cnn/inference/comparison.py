"""Comparing the labels of a delivered file with those of a checked copy of its points."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import NO_LABEL, Cloud
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES

UNLABELLED = "no label"

_TOLERANCE = 0.011  # metres; a format may round coordinates to centimetres


def match_points(predicted: Cloud, reference: Cloud) -> np.ndarray:
    """(N,) the index in `predicted` of each point of `reference`, whatever their orders."""
    if len(predicted) != len(reference):
        raise InputError(
            f"{predicted.path}: has {len(predicted):,} points, but {reference.path} has "
            f"{len(reference):,}"
        )

    def are_matched(indices: np.ndarray) -> bool:
        return np.allclose(predicted.xyz[indices], reference.xyz, 0, _TOLERANCE, equal_nan=True)

    indices = np.arange(len(reference))
    if not np.array_equal(predicted.xyz, reference.xyz, equal_nan=True):
        sorted_indices = np.empty_like(indices)
        sorted_indices[np.lexsort(reference.xyz.round(6).T)] = np.lexsort(predicted.xyz.round(6).T)
        is_permuted = np.allclose(
            predicted.xyz[sorted_indices], reference.xyz, 0, 1e-6, equal_nan=True
        )
        indices = sorted_indices if is_permuted else indices
    if not are_matched(indices):
        raise InputError(f"{predicted.path}: has other coordinates than {reference.path}")
    return indices


def count_label_pairs(
    predicted: Cloud,
    reference: Cloud,
    predicted_field: str | None,
    reference_field: str | None,
    classes: Mapping[str, str] | None,
) -> Counter[tuple[str, str]]:
    """The number of points of each pair of a reference class and a predicted class.

    `classes` maps labels to class names; reference points with another label are left out, as are
    those without a label and those that `reference` flags as noise.
    """
    indices = match_points(predicted, reference)
    target_names, targets = _read_labels(reference, reference_field)
    predicted_names, predictions = _read_labels(predicted, predicted_field)
    keys = (targets * len(predicted_names) + predictions[indices])[reference.measured]
    pairs: Counter[tuple[str, str]] = Counter()
    for key, count in zip(*np.unique(keys, return_counts=True), strict=True):
        row, column = divmod(key, len(predicted_names))
        target, prediction = target_names[row], predicted_names[column]
        if target != UNLABELLED and (classes is None or target in classes):
            names = classes or {}
            pairs[names.get(target, target), names.get(prediction, prediction)] += int(count)
    return pairs


def _read_labels(cloud: Cloud, field: str | None) -> tuple[list[str], np.ndarray]:
    """The distinct labels as text, and each point's index among them."""
    codes, indices = np.unique(cloud.labels(field), return_inverse=True)
    if len(codes) > MAX_LABEL_CODES:
        raise InputError(
            f"{cloud.path}: '{field or cloud.label_field}' has {len(codes):,} codes, over the "
            f"limit of {MAX_LABEL_CODES}"
        )
    names = cloud.list_label_names(field)
    return [UNLABELLED if c == NO_LABEL else names[c] if names else str(c) for c in codes], indices


def build_confusion_matrix(pairs: Counter[tuple[str, str]]) -> tuple[list[str], np.ndarray]:
    """The class names, with codes in numerical order, and the matrix whose rows are the targets."""
    names = sorted(
        {name for pair in pairs for name in pair}, key=lambda n: n.zfill(12) if n.isdecimal() else n
    )
    return names, np.array(
        [[pairs[target, prediction] for prediction in names] for target in names]
    )
