"""Finding the stray points around a shape, which would shrink it in the unit sphere.

A point is measured by the distance to its n-th nearest neighbour: a near one for single points, and
a far one for small groups. Thin parts of clean shapes have isolated points too. So a shape loses
points only if one is clearly stray, and then it loses the doubtful ones as well.
"""

import numpy as np

_REFERENCE_COUNT = 1024  # the neighbours are sought among so many points, whatever the density
_RADIUS_QUANTILE = 0.95
_DISTANT_RADIUS_FACTOR = 100
# The neighbour's rank, and its usual distance on a clean shape in units of that shape's radius.
_NEAR_NEIGHBOR, _FAR_NEIGHBOR = (3, 0.055), (25, 0.2)
_CLEAR_DISTANCE_FACTOR, _DOUBTFUL_DISTANCE_FACTOR = 6.5, 3.0  # times the usual distance


def _measure_radii(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """Each point's distance from the median, and the shape's radius, which strays do not move."""
    radii = np.linalg.norm(xyz - np.median(xyz, axis=0), axis=1)
    return radii, float(np.quantile(radii, _RADIUS_QUANTILE, method="lower"))


def find_distant_points(xyz: np.ndarray) -> np.ndarray:
    """(N,) bool for (N, 3) points in any order: those so far that they would cost precision."""
    radii, radius = _measure_radii(xyz)
    return radii > (_DISTANT_RADIUS_FACTOR * radius or np.inf)


def find_outliers(xyz: np.ndarray, used_count: int) -> np.ndarray:
    """(N,) bool for (N, 3) distinct points in random order, of which under 5% are stray.

    Past the first `used_count` points, only those that decide the shape's size are examined.
    """
    from scipy.spatial import KDTree

    scores, (radii, radius) = np.zeros(len(xyz)), _measure_radii(xyz)
    if len(xyz) <= 2 * _FAR_NEIGHBOR[0]:
        return scores > 0
    tree, is_outer = KDTree(xyz[:_REFERENCE_COUNT]), radii > radius
    is_used = np.arange(len(xyz)) < used_count
    for (rank, usual), is_examined in (
        (_NEAR_NEIGHBOR, is_used | is_outer),
        (_FAR_NEIGHBOR, is_outer),
    ):
        # A cloud of few points is sparser than usual.
        unit = max(usual * radius, np.median(tree.query(xyz[:128], [rank])[0]))
        distances = tree.query(xyz[is_examined], [rank])[0][:, 0]
        scores[is_examined] = np.maximum(scores[is_examined], distances / unit)
    return scores > (_DOUBTFUL_DISTANCE_FACTOR if scores.max() > _CLEAR_DISTANCE_FACTOR else np.inf)
