"""Keys that rank candidates for a group of queries, one query in each lane.

A key holds a point's closeness in its high half and its tag, the inverted index, in its low half.
So the largest key is the nearest point, and the lowest index among equals. Keys are compared as
float64, because AVX2 has a fast maximum of those and none of int64.
"""

import numpy as np
from numpy import ndarray

from octant_cnn.ops.cpu.launch import jit_helper
from octant_cnn.ops.cpu.simd import bitcast_to_int32, join_halves, splat

GROUP_SIZE = 8
NO_TAG = 0
# Every distance from 0 to infinity then makes a float64 that is neither NaN nor subnormal.
_MAX_CLOSENESS = 0x7FEFFFFF


@jit_helper
def compute_closeness(dx: ndarray, dy: ndarray, dz: ndarray) -> ndarray:
    """A positive int32 that falls as the squared distance grows. Zero excludes a point."""
    return splat(np.int32(_MAX_CLOSENESS), GROUP_SIZE) - bitcast_to_int32(
        dx * dx + dy * dy + dz * dz
    )


@jit_helper
def broadcast_closeness(squared_distance: float) -> ndarray:
    bits = bitcast_to_int32(splat(np.float32(squared_distance), GROUP_SIZE))
    return splat(np.int32(_MAX_CLOSENESS), GROUP_SIZE) - bits


@jit_helper
def compute_radius_key(squared_radius: float) -> ndarray:
    """A sentinel key, less than that of every point within the radius or on it."""
    return join_halves(broadcast_closeness(squared_radius), NO_TAG)
