"""From frustums to the network's centre view, and from its boxes back to result lines.

In the centre view a frustum's middle ray points along +z. A box there is its `center` (the middle
of its volume), its `size` (l, w, h) and its `heading`.
"""

import zlib

import numpy as np

from octant_cnn.errors import RunError
from octant_cnn.io.kitti.geometry import compute_observation_angle, rotate_about_y, wrap_angle
from octant_cnn.io.kitti.objects import CLASSES, TYPES, Objects
from octant_cnn.preprocessing.frustums import Frustums

DEPTH_SHIFT_STANDARD_DEVIATION = 0.05  # of the object's distance
DEPTH_SHIFT_LIMIT = 0.2
MIN_SIZE = 0.01  # metres; nothing keeps a network's sizes positive


def build_frustum_batch(
    frustums: Frustums,
    indices: np.ndarray,
    point_count: int,
    rng: np.random.Generator | None = None,
) -> dict[str, np.ndarray]:
    """Sample `point_count` points, with replacement, from each of B frustums, in the centre view.

    With `rng` the batch is for training, and is also flipped and shifted in depth. Without, each
    sample is seeded by the frustum's own points, whatever else is in the batch or the dataset.

    Always: `points` (B, N, 4), `class_index` (B,) into CLASSES. From labels also:
    `mask` (B, N), `center` (B, 3), `size` (B, 3), `heading` (B,), `template` (B,) into TYPES.
    Numbers are float32 and indices, `mask` too, int64. B may be 0.
    """
    indices = np.asarray(indices, np.int64)
    point_indices = _sample_point_indices(frustums, indices, point_count, rng)
    objects, view_angle = frustums.objects.select(indices), frustums.view_angle[indices]
    cloud = frustums.points.take(point_indices, axis=0)
    cloud[..., :3] = rotate_about_y(cloud[..., :3], view_angle[:, None])
    batch = {"points": cloud, "class_index": _encode_types(objects, CLASSES)}
    if frustums.mask is None:
        if rng is not None:
            raise ValueError("training needs the frustums of labels, got those of detections")
        return batch

    size = objects.box[:, 2::-1]
    center = rotate_about_y(objects.box[:, 3:6], view_angle)
    center[:, 1] -= size[:, 2] / 2
    heading = objects.box[:, 6] - view_angle
    if rng is not None:
        _augment_frustums(cloud, center, heading, rng)
    return batch | {
        "mask": frustums.mask[point_indices].astype(np.int64),
        "center": center.astype(np.float32),
        "size": size.astype(np.float32),
        "heading": wrap_angle(heading).astype(np.float32),
        "template": _encode_types(objects, TYPES),
    }


def to_label_boxes(
    center: np.ndarray, size: np.ndarray, heading: np.ndarray, view_angle: np.ndarray | float = 0.0
) -> np.ndarray:
    """Centre-view boxes as a label's (B, 7) h, w, l, x, y, z, ry, which `compute_box_iou` takes."""
    size = np.maximum(size.astype(np.float64), MIN_SIZE)
    bottom = rotate_about_y(center.astype(np.float64), -view_angle)
    bottom[:, 1] += size[:, 2] / 2
    return np.column_stack([size[:, ::-1], bottom, wrap_angle(heading + view_angle)])


def to_results(
    frustums: Frustums,
    indices: np.ndarray,
    center: np.ndarray,
    size: np.ndarray,
    heading: np.ndarray,
    score: np.ndarray | None = None,
) -> Objects:
    """Result lines for the boxes predicted in B frustums; by default with the 2D boxes' scores."""
    objects = frustums.objects.select(indices)
    box = to_label_boxes(center, size, heading, frustums.view_angle[indices])
    results = Objects.from_columns(
        objects.types,
        box2d=objects.box2d,
        box=box,
        alpha=compute_observation_angle(box),
        score=objects.score if score is None else score,
    )
    if not np.isfinite(results.values).all():
        raise RunError("the network predicts boxes that are not finite; its training has diverged")
    return results


def _sample_point_indices(
    frustums: Frustums, indices: np.ndarray, point_count: int, rng: np.random.Generator | None
) -> np.ndarray:
    sampled = np.empty((len(indices), point_count), np.int64)
    for sample, frustum in enumerate(indices):
        span = frustums.get_point_slice(frustum)
        generator = rng or np.random.default_rng(zlib.crc32(frustums.points[span].tobytes()))
        sampled[sample] = generator.integers(span.start, span.stop, point_count)
    return sampled


def _augment_frustums(
    cloud: np.ndarray, center: np.ndarray, heading: np.ndarray, rng: np.random.Generator
) -> None:
    flipped = rng.random(len(cloud)) < 0.5
    cloud[flipped, :, 0] *= -1
    center[flipped, 0] *= -1
    heading[flipped] = np.pi - heading[flipped]
    # The original clips to [0.8, 1.2] of a distance that lacks z, which makes its shift constant.
    fraction = rng.normal(0, DEPTH_SHIFT_STANDARD_DEVIATION, len(cloud))
    shift = fraction.clip(-DEPTH_SHIFT_LIMIT, DEPTH_SHIFT_LIMIT) * np.hypot(
        center[:, 0], center[:, 2]
    )
    cloud[..., 2] += shift[:, None]
    center[:, 2] += shift


def _encode_types(objects: Objects, names: tuple[str, ...]) -> np.ndarray:
    return np.array([names.index(name) for name in objects.types], np.int64)
