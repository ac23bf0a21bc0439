"""The height of points above a surface through those that are labelled as ground."""

import numpy as np


def compute_ground_heights(xyz: np.ndarray, is_ground: np.ndarray, cell_size: float) -> np.ndarray:
    """(N,) heights of (N, 3) `xyz`, or NaN if none `is_ground`.

    The surface is the Delaunay triangulation of the ground's centroid in each square of
    `cell_size`. Outside it, the nearest centroid gives the ground's height.
    """
    from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator
    from scipy.spatial import QhullError

    if not is_ground.any():
        return np.full(len(xyz), np.nan, np.float32)
    x, y = np.floor(xyz[:, :2] / cell_size).astype(np.int64).T
    keys = x * 2**32 + y
    _, cells, counts = np.unique(keys[is_ground], return_inverse=True, return_counts=True)
    centroids = np.column_stack(
        [np.bincount(cells, column) / counts for column in xyz[is_ground].T]
    )
    order = keys.argsort()  # each search for a triangle starts at the one found before
    queries = xyz[order, :2]
    try:
        surface = LinearNDInterpolator(centroids[:, :2], centroids[:, 2])(queries)
    except QhullError:  # fewer than three centroids, or all on a line
        surface = np.full(len(xyz), np.nan)
    is_outside = np.isnan(surface)
    surface[is_outside] = NearestNDInterpolator(centroids[:, :2], centroids[:, 2])(
        queries[is_outside]
    )
    heights = xyz[:, 2].astype(np.float32)
    heights[order] -= surface
    return heights
