"""Each point's height above morphological openings of the scan's lowest surface.

An opening removes what is narrower than its window, and keeps slopes. It tells a wide roof from
the ground at once, which convolutions alone learn slowly.
"""

import numpy as np

RASTER_CELL_SIZE = 3  # in voxels
_WINDOW_SIZES = (3, 7, 17, 45)  # in raster cells
OPENING_COUNT = len(_WINDOW_SIZES)

_MAX_HEIGHT = 100  # in voxels


def compute_opening_features(xyz: np.ndarray, out: np.ndarray) -> None:
    """Fill (N, 4) `out` from (N, 3) float32 `xyz` in voxels. Memory grows with their extent."""
    from scipy import ndimage

    x, y = (np.floor(xyz[:, axis] / RASTER_CELL_SIZE).astype(np.int64) for axis in range(2))
    x, y, z = x - x.min(), y - y.min(), np.ascontiguousarray(xyz[:, 2])
    lowest = np.full((x.max() + 1, y.max() + 1), np.inf, np.float32)
    cells = x * lowest.shape[1] + y
    np.minimum.at(lowest.ravel(), cells, z)
    for column, size in zip(out.T, _WINDOW_SIZES, strict=True):
        eroded = ndimage.minimum_filter(lowest, size, mode="nearest")
        # A window that is centred outside the scan could rest on the edge of a roof.
        eroded[np.isinf(lowest)] = -np.inf
        opened = ndimage.maximum_filter(eroded, size, mode="nearest")
        heights = np.minimum(z - opened.take(cells), _MAX_HEIGHT)
        column[:] = np.log1p(16 * heights) / 3
