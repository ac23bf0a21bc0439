"""A residual network of factored octant convolutions, with a learnt down-sampling."""

import torch
from pydantic import NonNegativeInt, PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    Stage,
    compute_offset_gains,
    nonzero,
    present,
)
from octant_cnn.nn.abstraction import sample_centers
from octant_cnn.nn.layers import Layer, PooledMlp, create_xavier_parameter
from octant_cnn.nn.neighborhood import Neighborhood, NeighborLayer
from octant_cnn.nn.yaw import canonicalize_yaw

_OFFSET_GAIN = 2.0  # over a stage's radius


class ResidualStage(Stage):
    """`widths` are those of the octant convolutions and of the output."""

    blocks: NonNegativeInt = 1


class Downsampling(nn.Module):
    """The maximum over a ball of a linear map of features and offsets, then batch norm and ReLU.

    An offset is the difference of two positions, so each point is multiplied once, and not once
    for each ball that holds it.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.offset_weight = create_xavier_parameter(3, width, fan_in=3 + channels)
        self.feature_weight = create_xavier_parameter(channels, width, fan_in=3 + channels)
        self.norm = nn.BatchNorm1d(width)

    def forward(
        self, xyz: Tensor, features: Tensor, centers: Tensor, index: Tensor, gain: float
    ) -> Tensor:
        # The two positions nearly cancel, so they keep their precision.
        with torch.autocast(xyz.device.type, enabled=False):
            weight = self.offset_weight * gain
            terms = [ops.Term(xyz, weight), ops.Term(features.to(xyz.dtype), self.feature_weight)]
            max_values = ops.gather_max(ops.linear_sum(terms), index)
            values = max_values - ops.linear_sum([ops.Term(centers, weight)])
        return ops.batch_norm(values, self.norm, inplace=True)


class ResidualBlock(nn.Module):
    """An octant convolution of `hidden_width` between two per-point layers, plus its input."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.reduction = Layer([width], hidden_width)
        self.convolution = NeighborLayer(8, hidden_width, hidden_width, center=True)
        self.expansion = Layer([hidden_width, hidden_width], width, relu=False)
        nn.init.constant_(self.expansion.norm.weight, 0.3)

    def forward(self, neighborhood: Neighborhood, features: Tensor) -> Tensor:
        reduced = self.reduction(features)
        return features + self.expansion(reduced, self.convolution(neighborhood, reduced))


def _find_neighborhood(xyz: Tensor, gain: float) -> Neighborhood:
    return Neighborhood(xyz, xyz, ops.octant_neighbors(xyz), slot_count=8, gain=gain, center=True)


class Encoder(Backbone):
    """An octant convolution on all points, then a `Downsampling` and `ResidualBlock`s a stage.

    Args:
        stem_widths: The widths of the first octant convolution, and of a per-point layer after it.
        stages: A last one without `points` is per-point layers and a global maximum.
        any_heading: Whether each cloud is first rotated by `canonicalize_yaw`.
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        stem_widths: tuple[PositiveInt, PositiveInt],
        stages: list[ResidualStage],
        any_heading: bool = False,
    ) -> None:
        super().__init__()
        self.any_heading, self.gains = any_heading, compute_offset_gains(stages, _OFFSET_GAIN)
        self.stages = [stage for stage in stages if stage.points]
        self.stem = NeighborLayer(8, channels, stem_widths[0], center=True)
        self.stem_fusion = Layer(nonzero(stem_widths[0], channels), stem_widths[1])
        self.widths = [[stem_widths[1]], *(stage.widths[-1:] for stage in stages)]
        self.downsamplings, self.blocks, self.summary = nn.ModuleList(), nn.ModuleList(), None
        for (in_width,), stage in zip(self.widths, stages, strict=False):
            if stage.points is None:
                self.summary = PooledMlp([3, in_width], stage.widths)
                break
            width, hidden_width = stage.widths[-1], stage.widths[0]
            self.downsamplings.append(Downsampling(in_width, width))
            self.blocks.append(
                nn.ModuleList(ResidualBlock(width, hidden_width) for _ in range(stage.blocks))
            )

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.any_heading:
            xyz = canonicalize_yaw(xyz)
        values = self.stem(_find_neighborhood(xyz, self.gains[0]), features)
        values = self.stem_fusion(*present(values, features))
        levels = [Level(xyz, [values])]
        for index, (stage, gain) in enumerate(zip(self.stages, self.gains, strict=False)):
            centers = sample_centers(xyz, stage.points or 0)
            balls = ops.ball_query(xyz, centers, stage.radius, stage.neighbors)
            values = self.downsamplings[index](xyz, values, centers, balls, gain)
            xyz, neighborhood = centers, _find_neighborhood(centers, gain / 2)
            for block in self.blocks[index].children():
                values = block(neighborhood, values)
            levels.append(Level(xyz, [values]))
        if self.summary is not None:
            levels.append(Level(None, [self.summary(xyz, values)]))
        return Encoding(levels)
