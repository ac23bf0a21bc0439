"""Rotation matrices."""

import numpy as np


def build_rotation_matrices(angles: np.ndarray, axis: int = 2) -> np.ndarray:
    """(B, 3, 3) matrices that rotate row vectors anticlockwise by (B,) radians about `axis`."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.tile(np.eye(3, dtype=np.float32), (len(angles), 1, 1))
    # Rounded, so that a rotation by 90 degrees keeps equal coordinates equal.
    cos, sin = np.cos(angles).round(12), np.sin(angles).round(12)
    matrices[:, first, first] = matrices[:, second, second] = cos
    matrices[:, first, second], matrices[:, second, first] = sin, -sin
    return matrices
