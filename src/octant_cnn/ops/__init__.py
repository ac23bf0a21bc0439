"""Searches and fused layers.

They run on Numba kernels on a CPU, on Triton kernels on CUDA, and otherwise on their PyTorch
reference implementations.
"""

from octant_cnn.ops.dispatch import plain_only
from octant_cnn.ops.edges import edge_norm_max, feature_knn
from octant_cnn.ops.finite import NonFiniteError
from octant_cnn.ops.fused import linear_norm
from octant_cnn.ops.layers import (
    Neighbors,
    Term,
    compute_offsets,
    gather_max,
    interpolate,
    linear_norm_max,
    linear_sum,
)
from octant_cnn.ops.norm import batch_norm
from octant_cnn.ops.reference.layers import gather
from octant_cnn.ops.search import (
    ball_query,
    farthest_point_sample,
    knn,
    nearest_others,
    octant_neighbors,
)

__all__ = [
    "Neighbors",
    "NonFiniteError",
    "Term",
    "ball_query",
    "batch_norm",
    "compute_offsets",
    "edge_norm_max",
    "farthest_point_sample",
    "feature_knn",
    "gather",
    "gather_max",
    "interpolate",
    "knn",
    "linear_norm",
    "linear_norm_max",
    "linear_sum",
    "nearest_others",
    "octant_neighbors",
    "plain_only",
]
