"""Searches on dense distances, one chunk of the queries at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

_NO_KEY = torch.iinfo(torch.int64).max


def _split_queries(xyz: Tensor, queries: Tensor) -> Iterator[tuple[Tensor, int]]:
    """Chunks of `queries`, each with its start, whose distances to `xyz` take bounded memory."""
    max_pair_count = 1 << (20 if xyz.is_cpu else 25)
    chunk_size = max(1, max_pair_count // (xyz.shape[0] * xyz.shape[1]))
    for start in range(0, queries.shape[1], chunk_size):
        yield queries[:, start : start + chunk_size], start


def _compute_squared_distances(xyz: Tensor, queries: Tensor) -> Tensor:
    dx, dy, dz = (xyz[:, None, :, axis] - queries[:, :, None, axis] for axis in range(3))
    return dx * dx + dy * dy + dz * dz


def _compute_sort_keys(distances: Tensor) -> Tensor:
    """Keys that order by distance and then by index, so that no tie is left to the device."""
    index = torch.arange(distances.shape[-1], device=distances.device)
    return (distances.view(torch.int32).long() & 0x7FFFFFFF) << 32 | index


def octant_neighbors(xyz: Tensor, squared_radius: float) -> Tensor:
    index = torch.arange(xyz.shape[1], device=xyz.device)
    results = []
    for queries, start in _split_queries(xyz, xyz):
        self_index = index[start : start + queries.shape[1], None]
        distances = _compute_squared_distances(xyz, queries)
        x, y, z = (xyz[:, None, :, axis] > queries[:, :, None, axis] for axis in range(3))
        octant = 4 * x + 2 * y + z
        allowed = (index != self_index) & (distances <= squared_radius)
        keys = _compute_sort_keys(distances).masked_fill(~allowed, _NO_KEY)
        best = torch.stack([keys.where(octant == o, _NO_KEY).amin(2) for o in range(8)], dim=2)
        results.append(torch.where(best == _NO_KEY, self_index, best & 0xFFFFFFFF))
    return torch.cat(results, dim=1)


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    sample_indices = torch.zeros(len(xyz), count, dtype=torch.int64, device=xyz.device)
    min_distances = torch.full_like(xyz[..., 0], torch.inf)
    for step in range(1, count):
        latest = xyz.gather(1, sample_indices[:, step - 1, None, None].expand(-1, 1, 3))
        min_distances = torch.minimum(min_distances, _compute_squared_distances(xyz, latest)[:, 0])
        sample_indices[:, step] = min_distances.argmax(dim=1)
    return sample_indices


def ball_query(xyz: Tensor, centers: Tensor, squared_radius: float, k: int) -> Tensor:
    ranks = torch.arange(1, k + 1, device=xyz.device)
    results = []
    for queries, _ in _split_queries(xyz, centers):
        distances = _compute_squared_distances(xyz, queries)
        inside = (distances < squared_radius).cumsum(dim=2)
        members = torch.searchsorted(inside, ranks.expand(*inside.shape[:2], k).contiguous())
        total = inside[..., -1:]
        first = torch.where(total > 0, members[..., :1], distances.argmin(dim=2, keepdim=True))
        results.append(torch.where(ranks <= total, members, first))
    return torch.cat(results, dim=1)


def knn(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    results = [
        _compute_sort_keys(_compute_squared_distances(xyz, chunk)).topk(k, largest=False).indices
        for chunk, _ in _split_queries(xyz, queries)
    ]
    return torch.cat(results, dim=1)
