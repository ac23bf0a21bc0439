"""The first k points within a radius."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from octant_cnn.ops.cpu.launch import Kernel, get_part_range, jit_helper
from octant_cnn.ops.cpu.search.layout import RUN_LENGTH, arrange_by_index, compute_run_distances
from octant_cnn.ops.cpu.search.nearest import rank_in_tree
from octant_cnn.ops.cpu.simd import mask_to_bits

_MAX_BRUTE_FORCE_POINTS = 16384  # points in a cloud; a tree is faster for more
_MAX_BRUTE_FORCE_CENTERS = 512  # for so few, building a tree costs more than it saves


@jit_helper
def _find_nearest(points: ndarray, x: float, y: float, z: float) -> int:
    nearest, min_distance = 0, np.float32(np.inf)
    for i in range(points.shape[1]):
        dx, dy, dz = points[0, i] - x, points[1, i] - y, points[2, i] - z
        distance = dx * dx + dy * dy + dz * dz
        if distance < min_distance:
            nearest, min_distance = i, distance
    return nearest


@Kernel
def _scan_all_points(
    part: int,
    part_count: int,
    clouds: ndarray,
    point_count: int,
    centers: ndarray,
    squared_radius: float,
    out: ndarray,
) -> None:
    ball_count, slot_count = out.shape[1], out.shape[2]
    for job in range(*get_part_range(part, part_count, len(clouds) * ball_count)):
        cloud, ball = job // ball_count, job % ball_count
        points, members = clouds[cloud], out[cloud, ball]
        x, y, z = centers[cloud, ball, 0], centers[cloud, ball, 1], centers[cloud, ball, 2]
        member_count = 0
        # One test for two runs avoids many mispredicted branches.
        for base in range(0, point_count, 2 * RUN_LENGTH):
            inside = mask_to_bits(compute_run_distances(points, base, x, y, z) < squared_radius)
            if base + RUN_LENGTH < point_count:
                inside |= (
                    mask_to_bits(
                        compute_run_distances(points, base + RUN_LENGTH, x, y, z) < squared_radius
                    )
                    << RUN_LENGTH
                )
            if point_count - base < 2 * RUN_LENGTH:
                inside &= (1 << point_count - base) - 1
            while inside and member_count < slot_count:
                members[np.uint64(member_count)] = base + trailing_zeros(inside)
                inside &= inside - 1
                member_count += 1
            if member_count == slot_count:
                break
        first = members[0] if member_count else _find_nearest(points, x, y, z)
        for slot in range(np.uint64(member_count), np.uint64(slot_count)):
            members[slot] = first


def ball_query(
    xyz: torch.Tensor, centers: torch.Tensor, squared_radius: float, k: int
) -> torch.Tensor:
    # In the tree, a ball's cost grows as k squared.
    if (
        xyz.shape[1] > max(_MAX_BRUTE_FORCE_POINTS, 32 * k * k)
        and centers.shape[1] > _MAX_BRUTE_FORCE_CENTERS
    ):
        return rank_in_tree(xyz, centers, k, squared_radius)
    out = torch.empty(*centers.shape[:2], k, dtype=torch.int64)
    _scan_all_points(arrange_by_index(xyz)[0], xyz.shape[1], centers, squared_radius, out)
    return out
