"""Average precision by the rules of KITTI's official offline evaluator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octant_cnn.io.kitti.objects import CLASSES, NO_ALPHA, Objects
from octant_cnn.metrics.box_overlap import divide_or_zero
from octant_cnn.metrics.kitti_matching import Pairs, find_pairs, match_greedily


class Difficulty(NamedTuple):
    min_height: float
    max_occlusion: int
    max_truncation: float

    def select_labels(self, labels: Objects, class_name: str) -> np.ndarray:
        """The mask of the labels that count for `class_name` at this difficulty."""
        return (
            (labels.types == class_name)
            & (labels.pixel_height >= self.min_height)
            & (labels.occlusion <= self.max_occlusion)
            & (labels.truncation <= self.max_truncation)
        )


DIFFICULTIES = {
    "easy": Difficulty(40, 0, 0.15),
    "moderate": Difficulty(25, 1, 0.30),
    "hard": Difficulty(25, 2, 0.50),
}
MIN_OVERLAP = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
OVERLAP_KINDS = ("2d", "bev", "3d")
RECALL_SLOTS = {"R11": slice(0, None, 4), "R40": slice(1, None)}
RECALL_SLOT_COUNT = 41

_NEUTRAL_TYPES = {"Car": ["Van"], "Pedestrian": ["Person_sitting"], "Cyclist": []}

# class -> "2d", "bev", "3d" or "aos" -> difficulty -> "R11" or "R40" -> percent
AveragePrecision = dict[str, dict[str, dict[str, dict[str, float]]]]


def compute_average_precision(
    labels: Sequence[Objects], detections: Sequence[Objects]
) -> AveragePrecision:
    """Evaluate frames, given as one `Objects` each in `labels` and in `detections`.

    Omitted are a class that is never detected, "bev" and "3d" for a class detected in the image
    only, and "aos" if any detection has no alpha.
    """
    if len(labels) != len(detections):
        raise ValueError(f"{len(labels)} frames of labels, but {len(detections)} of detections")
    if not any(map(len, detections)):
        return {}
    pairs = find_pairs(labels, detections, min_overlap=min(MIN_OVERLAP.values()))
    has_alpha = (pairs.detections.alpha != NO_ALPHA).all()
    results: AveragePrecision = {}
    for class_name in CLASSES:
        sizes = pairs.detections.box[pairs.detections.types == class_name, :3]
        if len(sizes) == 0:
            continue
        kinds = OVERLAP_KINDS if (sizes > 0).all(axis=1).any() else ("2d",)
        results[class_name] = {kind: {} for kind in (*kinds, *(["aos"] if has_alpha else []))}
        for level, difficulty in DIFFICULTIES.items():
            for kind in kinds:
                precision, similarity = _compute_curves(pairs, class_name, difficulty, kind)
                results[class_name][kind][level] = _average_precision_curve(precision)
                if kind == "2d" and has_alpha:
                    results[class_name]["aos"][level] = _average_precision_curve(similarity)
    return results


def _compute_curves(
    pairs: Pairs, class_name: str, difficulty: Difficulty, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """Precision and orientation similarity at each score threshold."""
    labels, detections = pairs.labels, pairs.detections
    counted = difficulty.select_labels(labels, class_name)
    counted_or_neutral = np.isin(labels.types, [class_name, *_NEUTRAL_TYPES[class_name]])
    # A small detection of any class can match a label, but is no true or false positive.
    is_too_small = abs(detections.pixel_height) < difficulty.min_height
    is_valid = (detections.types == class_name) & ~is_too_small
    candidates = np.flatnonzero(
        (pairs.overlap[kind] > MIN_OVERLAP[class_name])
        & counted_or_neutral[pairs.label]
        & (is_valid | is_too_small)[pairs.detection]
    )
    label, detection = pairs.label[candidates], pairs.detection[candidates]
    is_true_positive = counted[label] & is_valid[detection]

    score = detections.score[detection]
    matched = match_greedily(pairs, candidates, score, np.ones((len(detections), 1), bool))
    thresholds = _select_score_thresholds(
        score[matched[:, 0] & is_true_positive], int(counted.sum())
    )

    available_detections = detections.score[:, None] >= thresholds
    overlap = np.where(is_valid[detection], pairs.overlap[kind][candidates], 0)
    true_positives = match_greedily(pairs, candidates, overlap, available_detections)[
        is_true_positive
    ]
    in_dont_care = (pairs.dont_care_coverage > MIN_OVERLAP[class_name]) & (kind == "2d")
    positive_count = true_positives.sum(axis=0) + available_detections[
        is_valid & ~in_dont_care
    ].sum(axis=0)
    similarity = (
        1 + np.cos(labels.alpha[label] - detections.alpha[detection])[is_true_positive]
    ) / 2
    return divide_or_zero(true_positives.sum(axis=0), positive_count), divide_or_zero(
        (similarity[:, None] * true_positives).sum(axis=0), positive_count
    )


def _select_score_thresholds(true_positive_scores: np.ndarray, label_count: int) -> np.ndarray:
    """The scores at which recall comes nearest to 0, 1/40, 2/40, ..., each used once."""
    thresholds = []
    target_recall = 0.0
    for rank, score in enumerate(np.sort(true_positive_scores)[::-1].tolist(), start=1):
        next_is_nearer = (
            rank + 1
        ) / label_count - target_recall < target_recall - rank / label_count
        if rank == len(true_positive_scores) or not next_is_nearer:
            thresholds.append(score)
            target_recall += 1 / (
                RECALL_SLOT_COUNT - 1
            )  # summed like the official one, whose rounding decides ties
    return np.array(thresholds)


def _average_precision_curve(curve: np.ndarray) -> dict[str, float]:
    slots = np.pad(curve, (0, RECALL_SLOT_COUNT - len(curve)))
    envelope = np.maximum.accumulate(slots[::-1])[::-1]
    return {
        name: 100 * float(envelope[slot_slice].mean()) for name, slot_slice in RECALL_SLOTS.items()
    }
