"""PointNet++ (Qi et al., 2017)."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    Stage,
    Widths,
    compute_offset_gains,
    nonzero,
    present,
)
from octant_cnn.nn.abstraction import BallAbstraction, sample_centers
from octant_cnn.nn.layers import PooledMlp
from octant_cnn.validation import Config


class Ball(Config):
    """One scale of a multi-scale stage."""

    widths: Widths
    radius: PositiveFloat
    neighbors: PositiveInt


class MultiScaleStage(Stage):
    more_scales: list[Ball] = []  # noqa: RUF012


class SetAbstraction(nn.Module):
    """One stage: the concatenated outputs of its balls at sampled centres, or a global feature."""

    def __init__(
        self, channels: int, stage: Stage, gain: float, more_scales: Sequence[Ball] = ()
    ) -> None:
        super().__init__()
        scales: list[Stage | Ball] = [stage, *more_scales]
        self.point_count, self.width = stage.points, sum(scale.widths[-1] for scale in scales)
        self.scales = nn.ModuleList(
            PooledMlp(nonzero(3, channels), scale.widths)
            if stage.points is None
            else BallAbstraction(channels, scale.widths, scale.radius, scale.neighbors, gain)
            for scale in scales
        )

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        centers = None if self.point_count is None else sample_centers(xyz, self.point_count)
        inputs = present(xyz, features) if centers is None else [xyz, features, centers]
        outputs = [scale(*inputs) for scale in self.scales]
        return centers, torch.cat(outputs, dim=2) if len(outputs) > 1 else outputs[0]


class Encoder(Backbone):
    """A `SetAbstraction` for each of `stages`. `offset_gain` is as in `compute_offset_gains`."""

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        stages: list[MultiScaleStage],
        offset_gain: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        self.abstractions, self.widths = nn.ModuleList(), [nonzero(3, channels)]
        for stage, gain in zip(stages, compute_offset_gains(stages, offset_gain), strict=True):
            abstraction = SetAbstraction(channels, stage, gain, stage.more_scales)
            self.abstractions.append(abstraction)
            channels = abstraction.width
            self.widths.append([channels])

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        levels = [Level(xyz, present(xyz, features))]
        for abstraction in self.abstractions:
            xyz, features = abstraction(xyz, features)
            levels.append(Level(xyz, present(features)))
        return Encoding(levels)
