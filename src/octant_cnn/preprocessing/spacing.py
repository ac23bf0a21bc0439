"""The typical distance between neighbouring points of a scan."""

import math

import numpy as np

_MAX_SAMPLE_COUNT = 150_000
_PATCHES_PER_SIDE = 5


def estimate_point_spacing(xyz: np.ndarray) -> float:
    """The median distance from a point of `xyz` (N, 3) to its nearest other point.

    NaN points and duplicates are left out; fewer than two distinct points give 0. A large cloud is
    measured in patches at full density, because a random sample would lie further apart. The order
    of the rows does not matter.
    """
    from scipy.spatial import KDTree

    finite = np.isfinite(xyz).all(axis=1)
    patches = [xyz if finite.all() else xyz[finite]]
    if len(patches[0]) > _MAX_SAMPLE_COUNT:
        fraction = math.sqrt(_MAX_SAMPLE_COUNT / len(patches[0]))
        patches = [
            patch
            for slab in _select_slabs(patches[0], fraction)
            for patch in _select_slabs(slab, fraction)
        ]
    distinct = [np.unique(patch, axis=0) for patch in patches]
    distances = [KDTree(p).query(p, k=2)[0][:, 1] for p in distinct if len(p) > 1]
    return float(np.median(np.concatenate(distances))) if distances else 0.0


def _select_slabs(xyz: np.ndarray, fraction: float) -> list[np.ndarray]:
    """Evenly spaced slices across the longest axis, which hold `fraction` of the points."""
    # Quartiles, so that one stray point cannot choose the axis.
    interquartile_ranges = [np.ptp(np.quantile(column, [0.25, 0.75])) for column in xyz.T]
    coordinates = np.ascontiguousarray(xyz[:, np.argmax(interquartile_ranges)])
    centers = (np.arange(_PATCHES_PER_SIDE) + 0.5) / _PATCHES_PER_SIDE
    half_width = fraction / _PATCHES_PER_SIDE / 2
    lows, highs = np.quantile(
        coordinates, [centers - half_width, centers + half_width], method="nearest"
    )
    return [
        xyz[(coordinates >= low) & (coordinates <= high)]
        for low, high in zip(lows, highs, strict=True)
    ]
