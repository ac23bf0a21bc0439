"""Exact searches. Each compares all pairs in small clouds, and traverses a k-d tree in large ones.

Numba's disk cache watches only a kernel's own file: after a change to a helper that another file
calls, delete the `__pycache__` directory here.
"""

from octant_cnn.ops.cpu.search.ball import ball_query
from octant_cnn.ops.cpu.search.nearest import knn
from octant_cnn.ops.cpu.search.octant import octant_neighbors
from octant_cnn.ops.cpu.search.sampling import farthest_point_sample

__all__ = ["ball_query", "farthest_point_sample", "knn", "octant_neighbors"]
