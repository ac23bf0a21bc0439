"""Overlaps of row i of one array of boxes with row i of another, in float64.

A box with a size of zero or less overlaps nothing.
"""

import numpy as np

from octant_cnn.io.kitti.geometry import compute_box_corners, to_box_frame


def compute_image_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, 4) left, top, right, bottom, twice -> (N,)."""
    return _divide_by_union(
        _intersect_image_boxes(first, second), _compute_area(first), _compute_area(second)
    )


def compute_image_coverage(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The fraction of each of (N, 4) image boxes that lies in its region."""
    return divide_or_zero(_intersect_image_boxes(boxes, regions), _compute_area(boxes))


def compute_box_iou(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bird's-eye and 3D IoU, each (N,), of (N, 7) boxes h, w, l, x, y, z, ry as in a label."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    for boxes in (first, second):
        np.maximum(boxes[:, :3], 0, out=boxes[:, :3])
    (h1, w1, l1, x1, y1, z1, _), (h2, w2, l2, x2, y2, z2, _) = first.T, second.T
    area1, area2 = w1 * l1, w2 * l2

    may_overlap = 2 * np.hypot(x1 - x2, z1 - z2) < np.hypot(w1, l1) + np.hypot(w2, l2)
    intersection_area = np.zeros(len(first))
    intersection_area[may_overlap] = _intersect_footprints(first[may_overlap], second[may_overlap])
    intersection_area = np.minimum(intersection_area, np.minimum(area1, area2))
    intersection_height = np.maximum(np.minimum(y1, y2) - np.maximum(y1 - h1, y2 - h2), 0)
    return (
        _divide_by_union(intersection_area, area1, area2),
        _divide_by_union(intersection_area * intersection_height, area1 * h1, area2 * h2),
    )


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """`numerator / denominator`, and 0 where the denominator is 0."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator != 0)


def _intersect_footprints(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Clamp the second outline to the first rectangle, and return the area that it encloses.

    Parts outside collapse onto the rectangle's border and enclose nothing. Unlike polygon
    clipping this never decides on which side a point lies, so coincident edges are no special case.
    """
    start = to_box_frame(compute_box_corners(second)[:, :4], first[:, None])[..., ::2]  # (N, 4, 2)
    edge = np.roll(start, -1, axis=1) - start
    half = first[:, None, [2, 1]] / 2
    # A clamped edge bends only where it crosses the line of one of the four sides.
    breakpoints = [
        np.zeros_like(start[..., :1]),
        divide_or_zero(half - start, edge),
        divide_or_zero(-half - start, edge),
    ]
    steps = np.sort(np.concatenate(breakpoints, axis=-1).clip(0, 1), axis=-1)
    outline = (start[:, :, None] + steps[..., None] * edge[:, :, None]).reshape(-1, 20, 2)
    x, z = np.moveaxis(outline.clip(-half, half), -1, 0)
    return abs((x * np.roll(z, -1, axis=1) - z * np.roll(x, -1, axis=1)).sum(axis=1)) / 2


def _compute_area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def _intersect_image_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low, high = np.maximum(first[:, :2], second[:, :2]), np.minimum(first[:, 2:], second[:, 2:])
    return _compute_area(np.hstack([low, high]))


def _divide_by_union(intersection: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return divide_or_zero(intersection, first + second - intersection)
