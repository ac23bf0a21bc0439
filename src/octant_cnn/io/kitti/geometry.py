"""Geometry in the rectified camera frame: x right, y down, z forward.

A box is a label's (h, w, l, x, y, z, ry), with (x, y, z) in the middle of its bottom face.
"""

import numpy as np

# Along the length, the height and the width. The first four go round the bottom face.
UNIT_CORNERS = np.array(
    [(a, up, b) for up in (0, -1) for a, b in ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))]
)


def rotate_about_y(xyz: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    """Rotate (..., 3) points about y, so that the direction atan2(x, z) = `angle` becomes +z."""
    x, y, z = xyz[..., 0], xyz[..., 1], xyz[..., 2]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x * cos - z * sin, y, x * sin + z * cos], axis=-1)


def wrap_angle(angle: np.ndarray) -> np.ndarray:
    """The same direction within [-pi, pi)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def compute_observation_angle(boxes: np.ndarray) -> np.ndarray:
    """KITTI's alpha of (..., 7) boxes: their heading as seen along the ray from the camera."""
    return wrap_angle(boxes[..., 6] - np.arctan2(boxes[..., 3], boxes[..., 5]))


def compute_box_corners(boxes: np.ndarray) -> np.ndarray:
    """(N, 7) boxes -> (N, 8, 3). The first four corners go round the bottom face."""
    local = UNIT_CORNERS * boxes[:, None, [2, 0, 1]]
    return rotate_about_y(local, -boxes[:, None, 6]) + boxes[:, None, 3:6]


def to_box_frame(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(..., 3) points along the length, down from the bottom and across (..., 7) boxes."""
    return rotate_about_y(xyz - boxes[..., 3:6], boxes[..., 6])


def is_inside_box(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(N,) bool: the (N, 3) points that are inside or on the surface of one (7,) box."""
    height, width, length = box[:3]
    along, down, across = to_box_frame(xyz, box).T
    return (abs(along) <= length / 2) & (abs(across) <= width / 2) & (down <= 0) & (down >= -height)
