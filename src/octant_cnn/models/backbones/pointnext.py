"""PointNeXt-S (Qian et al., 2022): PointNet++ with a stem, residuals and normalised offsets."""

import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    Stage,
    compute_offset_gains,
    present,
)
from octant_cnn.nn.abstraction import BallAbstraction
from octant_cnn.nn.layers import Linear, PooledMlp


class ResidualAbstraction(nn.Module):
    """A set abstraction, plus a linear map of each centre's own features."""

    def __init__(self, channels: int, stage: Stage, gain: float) -> None:
        super().__init__()
        assert stage.points is not None
        self.point_count = stage.points
        self.ball = BallAbstraction(
            channels, stage.widths, stage.radius, stage.neighbors, gain, relu=False
        )
        self.shortcut = Linear(channels, stage.widths[-1])

    def forward(self, xyz: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        index = ops.farthest_point_sample(xyz, self.point_count)
        centers, shortcut = ops.gather(xyz, index), self.shortcut(ops.gather(features, index))
        return centers, (self.ball(xyz, features, centers) + shortcut).relu()


class Encoder(Backbone):
    """A linear stem of `stem_widths`, and a `ResidualAbstraction` for each of `stages`.

    The stem reads the coordinates, the height above the lowest point, and the features. A last
    stage without `points` is a global maximum.
    """

    @validate_call
    def __init__(
        self, channels: int, *, stem_widths: tuple[PositiveInt], stages: list[Stage]
    ) -> None:
        super().__init__()
        self.stem = Linear(4 + channels, *stem_widths)
        self.widths = [list(stem_widths), *(stage.widths[-1:] for stage in stages)]
        self.abstractions, self.summary = nn.ModuleList(), None
        gains = compute_offset_gains(stages, 1)
        for (width,), stage, gain in zip(self.widths, stages, gains, strict=False):
            if stage.points is None:
                self.summary = PooledMlp([3, width], stage.widths)
            else:
                self.abstractions.append(ResidualAbstraction(width, stage, gain))

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        height = xyz[..., 2:] - xyz[..., 2:].amin(dim=1, keepdim=True)
        values = self.stem(torch.cat(present(xyz, height, features), dim=2))
        levels = [Level(xyz, [values])]
        for abstraction in self.abstractions:
            xyz, values = abstraction(xyz, values)
            levels.append(Level(xyz, [values]))
        if self.summary is not None:
            levels.append(Level(None, [self.summary(xyz, values)]))
        return Encoding(levels)
