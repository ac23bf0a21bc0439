"""The coordinate frame of a shape: z up, and within the unit sphere."""

import numpy as np


def to_unit_sphere(xyz: np.ndarray) -> np.ndarray:
    """Centre (N, 3) points on their mean and scale the largest norm to 1, as float32."""
    centered = xyz.astype(np.float64) - xyz.mean(axis=0, dtype=np.float64)
    return (centered / (np.linalg.norm(centered, axis=1).max() or 1.0)).astype(np.float32)


def y_up_to_z_up(xyz: np.ndarray) -> np.ndarray:
    """Map (..., 3) coordinates (x, y, z) to (x, -z, y)."""
    return np.stack([xyz[..., 0], -xyz[..., 2], xyz[..., 1]], axis=-1)
