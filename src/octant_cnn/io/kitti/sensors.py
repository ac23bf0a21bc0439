"""Lidar scans, and the calibration that transforms them to the camera frame."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.kitti.text import parse_numbers, read_fields

_POINT_BYTES = 16
_MATRIX_SHAPES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


@dataclass(frozen=True)
class Calibration:
    projection: np.ndarray  # (3, 4) P2: rectified camera frame to the left colour image
    lidar_to_camera: np.ndarray  # (3, 4) R0_rect times Tr_velo_to_cam

    def to_camera(self, xyz: np.ndarray) -> np.ndarray:
        """(..., 3) lidar points in the rectified camera frame."""
        return xyz @ self.lidar_to_camera[:, :3].T + self.lidar_to_camera[:, 3]

    def to_pixels(self, xyz: np.ndarray) -> np.ndarray:
        """(..., 3) points in front of the camera -> (..., 2) column and row."""
        homogeneous = xyz @ self.projection[:, :3].T + self.projection[:, 3]
        return homogeneous[..., :2] / homogeneous[..., 2:]

    def compute_view_angle(self, column: np.ndarray) -> np.ndarray:
        """atan2(x, z) of the point that each image column shows at a depth of 20 m."""
        depth = 20.0
        focal_length, _, principal_column, offset = self.projection[0]
        return np.arctan2((depth * (column - principal_column) - offset) / focal_length, depth)


def read_scan(path: Path) -> np.ndarray:
    """(N, 4) float32: x forward, y left, z up, reflectance. Non-finite points are dropped."""
    content = path.read_bytes()
    point_count, remainder = divmod(len(content), _POINT_BYTES)
    if remainder or not point_count:
        raise InputError(
            f"{path}, point {point_count + 1}: the scan is truncated; it has {len(content)} bytes, "
            f"and each point takes {_POINT_BYTES} (x, y, z and reflectance as float32)"
        )
    scan = np.frombuffer(content, "<f4").reshape(-1, 4)
    finite = np.isfinite(scan)
    return scan if finite.all() else scan[finite.all(axis=1)]


def read_calibration(path: Path) -> Calibration:
    """The calibration of the left colour camera, from a `calib/ID.txt` file."""
    matrices = {}
    location = f"{path}, line 1"
    for location, fields in read_fields(path):
        name, *entries = " ".join(fields).replace(":", " ").split() or [""]
        if name not in _MATRIX_SHAPES:
            continue
        row_count, column_count = _MATRIX_SHAPES[name]
        if name in matrices:
            raise InputError(f"{location}: {name} is given twice")
        if len(entries) != row_count * column_count:
            raise InputError(
                f"{location}: {name} needs {row_count * column_count} numbers, got {len(entries)}"
            )
        matrices[name] = np.reshape(parse_numbers(entries, location), (row_count, column_count))
        if np.linalg.matrix_rank(matrices[name][:, :3]) < 3:
            raise InputError(f"{location}: {name} is singular, so it describes no camera")
    if missing := [name for name in _MATRIX_SHAPES if name not in matrices]:
        raise InputError(f"{location}: the calibration ends without {' or '.join(missing)}")
    return Calibration(matrices["P2"], matrices["R0_rect"] @ matrices["Tr_velo_to_cam"])
