"""The classifiers DGCNN and PointNeXt-S, with every edge and every ball in memory."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from experiments.benchmarks.textbook import searches
from experiments.benchmarks.textbook.layers import (
    Convolution,
    build_dense_layers,
    build_point_layers,
    gather,
)

_CLASS_COUNT, _HEAD_WIDTHS = 40, (512, 256)


def _build_head(width: int, divisor: int) -> nn.Sequential:
    widths = [width // divisor for width in _HEAD_WIDTHS]
    return build_dense_layers(width, *widths, _CLASS_COUNT, dropout=0.5)


class PlainDgcnn(nn.Module):
    """Every width is divided by `divisor`."""

    def __init__(self, divisor: int = 1) -> None:
        super().__init__()
        *widths, global_width = (width // divisor for width in (64, 64, 128, 256, 1024))
        self.convolutions = nn.ModuleList(
            Convolution(2 * channels, width) for channels, width in pairwise([3, *widths])
        )
        self.summary = Convolution(sum(widths), global_width)
        self.head = _build_head(2 * global_width, divisor)

    def forward(self, xyz: Tensor) -> Tensor:
        outputs = [xyz]
        for convolution in self.convolutions:
            values = outputs[-1]
            with torch.no_grad():
                bias = -0.5 * values.square().sum(dim=2)[:, None]
                index = torch.baddbmm(bias, values, values.mT).topk(20).indices
            centers = values[:, :, None].expand(-1, -1, 20, -1)
            edges = torch.cat([gather(values, index) - centers, centers], dim=3)
            outputs.append(convolution(edges).max(dim=2).values)
        values = self.summary(torch.cat(outputs[1:], dim=2))
        return self.head(torch.cat([values.max(dim=1).values, values.mean(dim=1)], dim=1))


class _PlainResidualAbstraction(nn.Module):
    def __init__(self, channels: int, center_count: int, radius: float) -> None:
        super().__init__()
        self.center_count, self.radius = center_count, radius
        self.layers = build_point_layers(3 + channels, channels, 2 * channels)
        del self.layers[-1][-1]  # the ReLU follows the sum
        self.shortcut = nn.Linear(channels, 2 * channels)

    def forward(self, xyz: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        index = searches.farthest_point_sample(xyz, self.center_count)
        centers = gather(xyz, index)
        balls = searches.ball_query(xyz, centers, self.radius, 32)
        offsets = (centers[:, :, None] - gather(xyz, balls)) / self.radius
        values = self.layers(torch.cat([offsets, gather(features, balls)], dim=3))
        return centers, (values.max(dim=2).values + self.shortcut(gather(features, index))).relu()


class PlainPointNext(nn.Module):
    """Every width is divided by `divisor`."""

    def __init__(self, divisor: int = 1) -> None:
        super().__init__()
        width = 32 // divisor
        self.stem = nn.Linear(4, width)
        self.abstractions = nn.ModuleList(
            _PlainResidualAbstraction(width << stage, 512 >> stage, radius)
            for stage, radius in enumerate((0.15, 0.225, 0.3375, 0.5062))
        )
        self.summary = build_point_layers(3 + 16 * width, 16 * width, 16 * width)
        self.head = _build_head(16 * width, divisor)

    def forward(self, xyz: Tensor) -> Tensor:
        height = xyz[..., 2:] - xyz[..., 2:].amin(dim=1, keepdim=True)
        features = self.stem(torch.cat([xyz, height], dim=2))
        for abstraction in self.abstractions:
            xyz, features = abstraction(xyz, features)
        return self.head(self.summary(torch.cat([xyz, features], dim=2)).max(dim=1).values)


PLAIN_BASELINES = {"dgcnn": PlainDgcnn, "pointnext": PlainPointNext}
