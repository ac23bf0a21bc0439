"""Which detections overlap which labels, and KITTI's greedy matching among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from octant_cnn.io.kitti.objects import DONT_CARE, Objects
from octant_cnn.metrics.box_overlap import (
    compute_box_iou,
    compute_image_coverage,
    compute_image_iou,
)

_MAX_PAIRS_PER_CHUNK = 50_000  # bounds memory when a detector writes hundreds of boxes a frame


@dataclass(frozen=True)
class Pairs:
    """All frames concatenated, and the pairs of a label and a detection that could match."""

    labels: Objects
    detections: Objects
    label_frame: np.ndarray  # (L,)
    dont_care_coverage: np.ndarray  # (D,) the largest fraction of a 2D box in one DontCare region
    label: np.ndarray  # (P,) rows of `labels`
    detection: np.ndarray  # (P,) rows of `detections`
    overlap: dict[str, np.ndarray]  # (P,) for "2d", "bev" and "3d"


def find_pairs(
    labels: Sequence[Objects], detections: Sequence[Objects], min_overlap: float
) -> Pairs:
    """The pairs within each frame that have some kind of overlap greater than `min_overlap`."""
    all_labels, all_detections = Objects.join(labels), Objects.join(detections)
    label_frame = np.repeat(np.arange(len(labels)), [len(frame) for frame in labels])
    is_region = all_labels.types == DONT_CARE
    dont_care_coverage = np.zeros(len(all_detections))
    rows, overlaps = [], []
    for label, detection in _iterate_pairs(label_frame, [len(frame) for frame in detections]):
        label_box2d, detection_box2d = all_labels.box2d[label], all_detections.box2d[detection]
        region = is_region[label]
        coverage = compute_image_coverage(detection_box2d[region], label_box2d[region])
        np.maximum.at(dont_care_coverage, detection[region], coverage)
        iou = compute_image_iou(label_box2d, detection_box2d)
        overlap = np.stack(
            [iou, *compute_box_iou(all_labels.box[label], all_detections.box[detection])]
        )
        is_candidate = overlap.max(axis=0) > min_overlap
        rows.append(np.stack([label[is_candidate], detection[is_candidate]]))
        overlaps.append(overlap[:, is_candidate])
    label, detection = np.hstack(rows)
    by_kind = dict(zip(("2d", "bev", "3d"), np.hstack(overlaps), strict=True))
    return Pairs(
        all_labels, all_detections, label_frame, dont_care_coverage, label, detection, by_kind
    )


def _iterate_pairs(
    label_frame: np.ndarray, detection_counts: list[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    starts = np.cumsum([0, *detection_counts])
    pair_counts = np.diff(starts)[label_frame]
    for chunk in np.array_split(
        np.arange(len(label_frame)), pair_counts.sum() // _MAX_PAIRS_PER_CHUNK + 1
    ):
        label = np.repeat(chunk, pair_counts[chunk])
        yield label, starts[label_frame[label]] + _count_equal_predecessors(label)


def _count_equal_predecessors(ascending: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def match_greedily(
    pairs: Pairs, candidates: np.ndarray, preference: np.ndarray, available_detections: np.ndarray
) -> np.ndarray:
    """Match each label, in file order, with the available detection that it prefers.

    Frames are independent, so round k handles the k-th label of every frame at once.

    Args:
        candidates: (C,) indices into `pairs`.
        preference: (C,), highest for the best. Ties go to the earlier detection.
        available_detections: (D, T), the detections in each of T separate matchings. Matched ones
            are cleared in place.

    Returns:
        (C, T), whether each candidate is matched.
    """
    label, detection = pairs.label[candidates], pairs.detection[candidates]
    unique_labels, label_index = np.unique(label, return_inverse=True)
    round_index = _count_equal_predecessors(pairs.label_frame[unique_labels])[label_index]
    order = np.lexsort((detection, -preference, label, round_index))
    matched = np.zeros((len(candidates), available_detections.shape[1]), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(round_index[order])) + 1):
        available = available_detections[detection[rows]]
        available_before = available.cumsum(axis=0, dtype=np.int32) - available
        first_of_label = np.searchsorted(label[rows], label[rows])
        matched[rows] = available & (available_before == available_before[first_of_label])
        row, matching = np.nonzero(matched[rows])
        available_detections[detection[rows[row]], matching] = False
    return matched
