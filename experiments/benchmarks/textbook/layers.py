"""Gather, then convolve.

Features are (B, N, C), so `Conv2d` gets them in the channels-last format, its fastest, with no
copy. Batch norm would cancel a bias, so there is none.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def gather(values: Tensor, index: Tensor) -> Tensor:
    """(B, N, C) and (B, ...) -> (B, ..., C). Indexing with [] has a far slower backward pass."""
    batch_size, point_count, channels = values.shape
    rows = index.flatten(1) + point_count * torch.arange(batch_size, device=index.device)[:, None]
    return values.reshape(-1, channels).index_select(0, rows.flatten()).view(*index.shape, channels)


class Convolution(nn.Sequential):
    """A 1 x `slot_count` convolution, batch norm and ReLU: (B, N, slots, C) -> (B, N, width)."""

    def __init__(self, channels: int, width: int, slot_count: int = 1) -> None:
        super().__init__(
            nn.Conv2d(channels, width, (1, slot_count), bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )

    def forward(self, values: Tensor) -> Tensor:
        grouped = values if values.ndim == 4 else values[:, :, None]
        return super().forward(grouped.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(2)


def build_point_layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(Convolution(*pair) for pair in pairwise(widths)))


def build_dense_layers(*widths: int, dropout: float) -> nn.Sequential:
    """Layers on (B, C), of which the last is plain linear."""
    layers: list[nn.Module] = []
    for in_width, width in pairwise(widths[:-1]):
        layers += [nn.Linear(in_width, width, bias=False), nn.BatchNorm1d(width)]
        layers += [nn.ReLU(inplace=True), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


class TNet(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.points = build_point_layers(3, *widths[:3])
        self.matrix = build_dense_layers(*widths[2:], 9, dropout=0)
        for parameter in self.matrix[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, xyz: Tensor) -> Tensor:
        residual = self.matrix(self.points(xyz).max(dim=1).values).view(-1, 3, 3)
        return xyz @ (residual + torch.eye(3, device=xyz.device))


class OctantBlock(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            Convolution(6 + in_width, width, slot_count=8)
            for in_width, width in pairwise([channels, *widths])
        )
        self.fusion = Convolution(sum(widths), widths[-1])

    def forward(self, xyz: Tensor, features: Tensor | None, neighbors: Tensor) -> Tensor:
        centers = xyz[:, :, None].expand(-1, -1, 8, -1)
        geometry = torch.cat([centers, centers - gather(xyz, neighbors)], dim=3)
        outputs = []
        for convolution in self.convolutions:
            grouped = geometry
            if features is not None:
                grouped = torch.cat([geometry, gather(features, neighbors)], dim=3)
            features = convolution(grouped)
            outputs.append(features)
        return self.fusion(torch.cat(outputs, dim=2)) + features


def compute_interpolation_weights(xyz: Tensor, queries: Tensor, nearest: Tensor) -> Tensor:
    distances = (gather(xyz, nearest) - queries[:, :, None]).detach().square().sum(dim=3)
    inverse_distances = 1 / distances.clamp(min=1e-10)
    return inverse_distances / inverse_distances.sum(dim=2, keepdim=True)


def interpolate(features: Tensor, xyz: Tensor, queries: Tensor, nearest: Tensor) -> Tensor:
    weights = compute_interpolation_weights(xyz, queries, nearest)
    return (gather(features, nearest) * weights[..., None]).sum(dim=2)
