"""The voxel pyramid of a cloud: every index and offset that the octant U-Net reads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from octant_cnn import ops
from octant_cnn.nn.dither import add_dither
from octant_cnn.ops.cpu.voxel_geometry import describe_children, describe_neighbors
from octant_cnn.ops.cpu.voxels import compute_voxel_keys, pool_points

_SEED_SCALE = 64  # keeps the seeds near 1, where float32 resolves the dither
_SEARCH_RADIUS = 8  # in voxels of the searched level
MAX_SEARCH_RADIUS = 3  # in voxels of the coarsest level


class PyramidLevel(NamedTuple):
    """M voxels, and their K children: the voxels of the level before, or the input points."""

    neighbors: Tensor  # (1, M, 8) int64, the nearest voxel in each octant
    geometry: Tensor  # (1, M, 32), see `describe_neighbors`
    parents: Tensor  # (1, K, 1) int64, each child's voxel
    child_geometry: Tensor  # (1, K, 4), see `describe_children`
    contents: Tensor
    """At the first level, (1, M, C + 4) pooled features. At the others, (1, M, L) indices of the
    children, padded with the first."""


def build_pyramid(
    xyz: Tensor, features: Tensor, strides: Sequence[int], dither: float = 0.0
) -> list[PyramidLevel]:
    """The levels of (N, 3) `xyz` and (N, C) `features`, built on the CPU and on their device.

    The first level's voxels have a side of 1, and each stride multiplies it. A voxel's position is
    that of its lowest point. The voxels and their order do not depend on the order of the points.
    """
    points, values = (
        tensor.detach().float().cpu().contiguous().numpy() for tensor in (xyz, features)
    )
    if not np.isfinite(points).all():
        raise ops.NonFiniteError("xyz has NaN or infinite values")
    keys = compute_voxel_keys(points, strides)
    order = keys.argsort()
    keys, size, levels = keys[order], 1, list[PyramidLevel]()
    for stride in (1, *strides):
        keys, size = keys // stride**3, size * stride
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        lowest, contents, parents = pool_points(points, values, order, starts)
        if levels:
            first, counts = starts[:-1, None], np.diff(starts)[:, None]
            slots = np.arange(counts.max())
            contents = first + slots * (slots < counts)
        searched = torch.from_numpy(lowest)[None]
        radius = min(_SEARCH_RADIUS * size, MAX_SEARCH_RADIUS * math.prod(strides))
        if dither:  # by the position in a coarsest voxel, which overlapping regions agree on
            seeds = searched.floor() % math.prod(strides) / _SEED_SCALE
            searched = searched + (add_dither(seeds, dither) - seeds)
        neighbors = ops.octant_neighbors(searched, radius)[0].numpy()
        geometry, slopes = describe_neighbors(lowest, neighbors, size)
        child_geometry = describe_children(points, parents, lowest, slopes, size)
        arrays = neighbors, geometry, parents[:, None], child_geometry, contents
        levels.append(PyramidLevel(*(torch.from_numpy(a)[None].to(xyz.device) for a in arrays)))
        points, keys, order = lowest, keys[starts[:-1]], np.arange(len(lowest))
        values = np.empty((len(lowest), 0), np.float32)
    return levels


def concatenate_clouds(clouds: Sequence[Tensor], strides: Sequence[int]) -> Tensor:
    """(N_i, 3) `clouds` as one, moved along x by whole voxels until no search reaches another."""
    side, end, shifted = math.prod(strides), 0, []
    for cloud in clouds:
        low, high = (math.floor(value / side) for value in cloud[:, 0].aminmax())
        shifted.append(cloud + cloud.new_tensor([(end - low) * side, 0, 0]))
        end += high - low + MAX_SEARCH_RADIUS + 2
    return torch.cat(shifted)
