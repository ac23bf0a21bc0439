"""Searches on dense distances, with the signatures of those in `octant_cnn.ops`."""

import torch
from torch import Tensor


def _to_axis_major(xyz: Tensor) -> Tensor:
    return xyz.float().mT.contiguous()


def compute_squared_distances(xyz: Tensor, queries: Tensor) -> Tensor:
    """(B, N, 3) and (B, M, 3) -> (B, M, N). The shortcut by a matrix product would misrank them."""
    points, queries = _to_axis_major(xyz)[:, :, None], _to_axis_major(queries)[..., None]
    total = (points[:, 0] - queries[:, 0]).square_()
    for axis in (1, 2):
        total += (points[:, axis] - queries[:, axis]).square_()
    return total


@torch.no_grad()
def octant_neighbors(xyz: Tensor) -> Tensor:
    distances = compute_squared_distances(xyz, xyz)
    distances.diagonal(dim1=1, dim2=2).fill_(torch.inf)
    x, y, z = ((c[:, None, :] > c[:, :, None]).byte() for c in _to_axis_major(xyz).unbind(1))
    octant = 4 * x + 2 * y + z
    self_index = torch.arange(xyz.shape[1], device=xyz.device)
    inside, outside, results = torch.empty_like(distances), distances.new_tensor(torch.inf), []
    for slot in range(8):
        nearest, index = torch.where(octant == slot, distances, outside, out=inside).min(dim=2)
        results.append(torch.where(nearest.isinf(), self_index, index))
    return torch.stack(results, dim=2)


@torch.no_grad()
def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    cloud_indices = torch.arange(len(xyz), device=xyz.device)
    sample_indices = torch.zeros(len(xyz), count, dtype=torch.int64, device=xyz.device)
    by_axis = _to_axis_major(xyz)
    min_distances = torch.full_like(by_axis[:, 0], torch.inf)
    for step in range(1, count):
        latest = by_axis[cloud_indices, :, sample_indices[:, step - 1], None]
        min_distances = torch.minimum(min_distances, (by_axis - latest).square().sum(dim=1))
        sample_indices[:, step] = min_distances.argmax(dim=1)
    return sample_indices


@torch.no_grad()
def ball_query(xyz: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    """Centres are points of the cloud, so no ball is empty."""
    point_count = xyz.shape[1]
    inside = compute_squared_distances(xyz, centers) < torch.tensor(radius).square()
    index = torch.arange(point_count, dtype=torch.int32, device=xyz.device).where(
        inside, point_count
    )
    first = index.topk(k, dim=2, largest=False).values.long()
    return torch.where(first == point_count, first[..., :1], first)


@torch.no_grad()
def knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    return compute_squared_distances(xyz, queries).topk(k, dim=2, largest=False).indices
