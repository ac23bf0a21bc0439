"""Neighbour searches and sampling.

Squared distances are `dx*dx + dy*dy + dz*dz` in float32, whatever the input's type and also under
autocast. Results are int64, the same on every device, and carry no gradient.
"""

import math
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from octant_cnn.ops import dispatch, finite
from octant_cnn.ops.cpu.tape import record_as_one_step


def _prepare_cloud(name: str, xyz: Tensor, reference_xyz: Tensor | None = None) -> Tensor:
    if xyz.ndim != 3 or xyz.shape[2] != 3 or 0 in xyz.shape:
        raise ValueError(f"{name} must be (B, N, 3) and not empty, got {tuple(xyz.shape)}")
    if reference_xyz is not None and (
        len(xyz) != len(reference_xyz) or xyz.device != reference_xyz.device
    ):
        raise ValueError(
            f"{name} must be {len(reference_xyz)} clouds on {reference_xyz.device}, "
            f"got {len(xyz)} on {xyz.device}"
        )
    xyz = xyz.detach().float().contiguous()
    if not torch.compiler.is_compiling():
        finite.require_finite(name, xyz)
    return xyz


def _select_backend(xyz: Tensor) -> ModuleType:
    if torch.compiler.is_compiling():
        # Registering operators takes time that only compiling and exporting should pay.
        from octant_cnn.ops import traced

        return traced
    return dispatch.select_search_backend(xyz)


def _square_radius(radius: float) -> float:
    if not radius > 0:
        raise ValueError(f"radius must be positive, got {radius}")
    if torch.compiler.is_dynamo_compiling():
        from octant_cnn.ops import traced

        return traced.evaluate_constant(_square_in_float32, radius)
    return _square_in_float32(radius)


def _square_in_float32(value: float) -> float:
    return float(np.float32(value) ** 2)


def _check_count(name: str, count: int) -> None:
    if count < 1:
        raise ValueError(f"{name} must be at least 1, got {count}")


@record_as_one_step
def octant_neighbors(xyz: Tensor, radius: float | None = None) -> Tensor:
    """Each point's nearest other point in each octant around it: (B, N, 3) -> (B, N, 8).

    Point j lies in octant `4*(xj > xi) + 2*(yj > yi) + (zj > zi)` of point i, so a duplicate of i
    lies in octant 0. The lowest index wins a tie, and an empty octant holds i itself. Points
    farther than `radius` are excluded.
    """
    xyz = _prepare_cloud("xyz", xyz)
    squared_radius = math.inf if radius is None else _square_radius(radius)
    return _select_backend(xyz).octant_neighbors(xyz, squared_radius)


@record_as_one_step
def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    """Points that each lie farthest from those before them: (B, N, 3) -> (B, count).

    It starts at index 0 and the lowest index wins a tie, so index 0 repeats once every distinct
    point is taken.
    """
    xyz = _prepare_cloud("xyz", xyz)
    _check_count("count", count)
    return _select_backend(xyz).farthest_point_sample(xyz, count)


@record_as_one_step
def ball_query(xyz: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    """The first k points of (B, N, 3) strictly within `radius` of (B, M, 3) -> (B, M, k).

    Unfilled slots repeat the first. An empty ball holds the nearest point.
    """
    xyz = _prepare_cloud("xyz", xyz)
    centers = _prepare_cloud("centers", centers, reference_xyz=xyz)
    _check_count("k", k)
    return _select_backend(xyz).ball_query(xyz, centers, _square_radius(radius), k)


@record_as_one_step
def knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    """The k points of (B, N, 3) nearest to each of (B, M, 3) -> (B, M, k).

    They are sorted by distance, then by index. If k exceeds N, unfilled slots repeat the nearest.
    """
    xyz = _prepare_cloud("xyz", xyz)
    queries = _prepare_cloud("queries", queries, reference_xyz=xyz)
    _check_count("k", k)
    index = _select_backend(xyz).knn(xyz, queries, min(k, xyz.shape[1]))
    padding_count = k - index.shape[2]
    return (
        torch.cat([index, index[..., :1].expand(-1, -1, padding_count)], dim=2)
        if padding_count
        else index
    )


@record_as_one_step
def nearest_others(xyz: Tensor, k: int) -> Tensor:
    """Each point's k nearest other points, nearest first: (B, N, 3) -> (B, N, k).

    As in the octant search, duplicates count as other points, and unfilled slots hold the point
    itself.
    """
    point_count = _prepare_cloud("xyz", xyz).shape[1]
    index = knn(xyz, xyz, min(k + 1, point_count))
    self_index = torch.arange(point_count, device=xyz.device)[:, None].expand(len(xyz), -1, 1)
    # Duplicates of lower index come before the point itself.
    passed_self = (index == self_index).cumsum(dim=2)[..., :-1] > 0
    others = torch.where(passed_self, index[..., 1:], index[..., :-1])
    return torch.cat([others, self_index.expand(-1, -1, k - others.shape[2])], dim=2)
