"""A random street made of boxes, and the rays that see it.

Everything is in KITTI's camera frame (x right, y down, z forward), and a box is a label's
(h, w, l, x, y, z, ry).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octant_cnn.io.kitti.geometry import (
    compute_box_corners,
    rotate_about_y,
    to_box_frame,
    wrap_angle,
)

GROUND, SKY = -1, -2  # what a ray hits, if no object


class Kind(NamedTuple):
    size: tuple[float, float, float]  # mean h, w, l
    size_deviation: float  # of each size, the standard deviation as a fraction of it
    mean_count: float  # in a street
    depth: tuple[float, float]
    side: tuple[float, float]  # distance from the middle of the road
    aligned_fraction: float  # of those that point along the road
    # Each part's middle along the length, bottom, top, width and length, as fractions of the whole.
    parts: list[tuple[float, float, float, float, float]]


_BLOCK = [(0.0, 0.0, 1.0, 1.0, 1.0)]
_WHEELS = [(-0.3, 0.0, 0.2, 0.95, 0.16), (0.3, 0.0, 0.2, 0.95, 0.16)]
_CAR = [*_WHEELS, (0.0, 0.15, 0.6, 1.0, 1.0), (-0.12, 0.6, 1.0, 0.86, 0.56)]
_VAN = [*_WHEELS, (0.0, 0.12, 0.5, 1.0, 1.0), (-0.08, 0.5, 1.0, 0.96, 0.84)]
_WALKER = [
    (-0.35, 0.0, 0.48, 0.5, 0.3),
    (0.35, 0.0, 0.48, 0.5, 0.3),
    (0.0, 0.48, 0.86, 1.0, 0.45),
    (0.1, 0.86, 1.0, 0.4, 0.3),
]
_RIDER = [(0.0, 0.0, 0.45, 0.3, 1.0), (-0.08, 0.3, 0.86, 1.0, 0.3), (0.04, 0.86, 1.0, 0.4, 0.14)]
_TREE = [(0.0, 0.0, 0.55, 0.15, 0.15), (0.0, 0.55, 1.0, 1.0, 1.0)]

KINDS = {
    "Car": Kind((1.53, 1.63, 3.9), 0.04, 5.0, (6, 38), (0, 11), 0.75, _CAR),
    "Van": Kind((2.2, 1.9, 5.1), 0.04, 0.3, (9, 38), (0, 11), 0.75, _VAN),
    "Pedestrian": Kind((1.76, 0.66, 0.84), 0.06, 1.3, (6, 26), (1, 11), 0.3, _WALKER),
    "Cyclist": Kind((1.74, 0.6, 1.76), 0.05, 1.0, (6, 28), (1, 10), 0.7, _RIDER),
    "wall": Kind((6.0, 3.0, 14.0), 0.2, 4.0, (12, 55), (16, 20), 1.0, _BLOCK),
    "tree": Kind((5.0, 2.2, 2.2), 0.15, 2.0, (8, 50), (7, 14), 0.0, _TREE),
    "pole": Kind((3.5, 0.15, 0.15), 0.15, 2.5, (5, 45), (3, 13), 1.0, _BLOCK),
    "bush": Kind((0.9, 1.0, 1.4), 0.25, 2.5, (6, 45), (5, 14), 0.0, _BLOCK),
}
_MARGIN = 0.03  # metres; labels enclose their objects, so that range noise stays inside


@dataclass(frozen=True)
class Street:
    kinds: np.ndarray  # (T,) str
    boxes: np.ndarray  # (T, 7)
    camera_height: float  # y of the ground below the camera
    slope: float  # change of the ground's y with z


class Hits(NamedTuple):
    distance: np.ndarray  # (R, C), in lengths of the ray's direction; inf for the sky
    object_index: np.ndarray  # (R, C): an index into the street, GROUND or SKY
    face: np.ndarray  # (R, C): the axis of the object along which the hit face points
    unoccluded_counts: np.ndarray  # (T,): how many rays would hit each object without occlusion


def generate_street(rng: np.random.Generator) -> Street:
    camera_height, slope = rng.normal(1.65, 0.03), rng.normal(0, 0.008)
    kinds, boxes = [], np.empty((0, 7))
    for name, kind in KINDS.items():
        for _ in range(rng.poisson(kind.mean_count)):
            size = kind.size * (1 + kind.size_deviation * rng.normal(size=3).clip(-2.5, 2.5))
            side, direction = rng.integers(2, size=2) * 2 - 1
            x, z = side * rng.uniform(*kind.side), rng.uniform(*kind.depth)
            along_road = rng.random() < kind.aligned_fraction
            ry = (
                rng.normal(direction * np.pi / 2, 0.06) if along_road else rng.uniform(0, 2 * np.pi)
            )
            box = np.array([*size, x, camera_height + slope * z, z, wrap_angle(np.array(ry))])
            if _is_collision_free(box, boxes):
                kinds.append(name)
                boxes = np.vstack([boxes, box])
    # Rounded as in a label file, so that the labels are exact.
    return Street(np.array(kinds, dtype=str), boxes.round(2), camera_height, slope)


def _is_collision_free(box: np.ndarray, others: np.ndarray) -> bool:
    boxes = np.vstack([others, box])
    cos, sin = abs(np.cos(boxes[:, 6:])), abs(np.sin(boxes[:, 6:]))
    half_extents = (cos * boxes[:, [2, 1]] + sin * boxes[:, [1, 2]]) / 2  # along x and z
    gap = abs(others[:, [3, 5]] - box[[3, 5]]) - half_extents[:-1] - half_extents[-1]
    return bool((gap.max(axis=1) > 0.4).all() and box[5] - half_extents[-1, 1] > 2.5)


def cast_rays(street: Street, origin: np.ndarray, directions: np.ndarray) -> Hits:
    """The first surface on each of (R, C, 3) rays, whose columns each share a rising azimuth."""
    descent = directions[..., 1] - street.slope * directions[..., 2]
    clearance = street.camera_height + street.slope * origin[2] - origin[1]
    distance = np.where(descent > 0, clearance / np.maximum(descent, 1e-9), np.inf)
    object_index = np.where(descent > 0, GROUND, SKY)
    face = np.ones_like(object_index)
    unoccluded_counts = np.zeros(len(street.boxes), np.int64)

    azimuth = np.arctan2(directions[0, :, 0], directions[0, :, 2])
    corners = compute_box_corners(street.boxes) - origin
    spans = np.arctan2(corners[..., 0], corners[..., 2])
    for index, (name, box) in enumerate(zip(street.kinds, street.boxes, strict=True)):
        strip = np.s_[:, slice(*np.searchsorted(azimuth, [spans[index].min(), spans[index].max()]))]
        entry, axis = _intersect_object(KINDS[name], box, origin, directions[strip])
        unoccluded_counts[index] = np.isfinite(entry).sum()
        nearer = entry < distance[strip]
        distance[strip][nearer], face[strip][nearer] = entry[nearer], axis[nearer]
        object_index[strip][nearer] = index
    return Hits(distance, object_index, face, unoccluded_counts)


def _intersect_object(
    kind: Kind, box: np.ndarray, origin: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each ray first enters a part of one object (inf if never), and through which axis."""
    height, width, length = box[:3] - [_MARGIN, 2 * _MARGIN, 2 * _MARGIN]
    offset, bottom, top, across, along = np.array(kind.parts).T
    low = np.stack([(offset - along / 2) * length, -top * height, -across / 2 * width])
    high = np.stack([(offset + along / 2) * length, -bottom * height, across / 2 * width])
    start = to_box_frame(origin, box)[:, None]
    local = np.moveaxis(rotate_about_y(directions, box[6]), -1, 0)[:, None]  # (3, 1, R, C)
    inverse_direction = 1 / np.where(local == 0, 1e-12, local)
    first, second = ((bound - start)[..., None, None] * inverse_direction for bound in (low, high))
    entries = np.minimum(first, second)  # (3, parts, R, C)
    entry, exit_distance = entries.max(axis=0), np.maximum(first, second).min(axis=0)
    nearest = np.where(entry <= exit_distance, entry, np.inf).min(axis=0)
    _, is_top, is_side = (entries == nearest).any(axis=1)
    return nearest, np.where(is_side, 2, is_top)
