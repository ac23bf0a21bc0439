"""PointSIFT (Jiang et al., 2018): PointNet++ with orientation units around each stage."""

from pydantic import PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    Stage,
    TNetWidths,
    Widths,
    compute_offset_gains,
    nonzero,
    present,
)
from octant_cnn.models.backbones.pointnet2 import Ball, SetAbstraction
from octant_cnn.nn.orientation import PlainUnit, ResidualUnits, UnitGroup
from octant_cnn.nn.t_net import TNet


class SiftStage(Stage):
    """Residual units before the abstraction, and plain ones at the decoder's matching level."""

    unit_widths: Widths
    unit_radius: PositiveFloat
    more_scales: list[Ball] = []  # noqa: RUF012
    decoder_units: PositiveInt = 1
    decoder_parallel: bool = False


class Encoder(Backbone):
    """A `UnitGroup` and a `SetAbstraction` for each of `stages`, after an optional `TNet`.

    With `xyz_features` and no `channels`, the coordinates are the first unit's features.
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        stages: list[SiftStage],
        t_net: bool = False,
        t_net_widths: TNetWidths = [64, 128, 1024, 512, 256],  # noqa: B006
        offset_gain: PositiveFloat | None = None,
        xyz_features: bool = False,
    ) -> None:
        super().__init__()
        self.stages, self.gains = stages, compute_offset_gains(stages, offset_gain)
        self.t_net = TNet(3, t_net_widths) if t_net else None
        self.groups, self.abstractions = nn.ModuleList(), nn.ModuleList()
        self.widths = [nonzero(3, channels)]
        self.xyz_features = xyz_features and not channels
        channels = 3 if self.xyz_features else channels
        for stage, gain in zip(stages, self.gains, strict=True):
            units: list[ResidualUnits] = []
            for width in stage.unit_widths:
                units.append(ResidualUnits(channels, width, concatenate=not (self.groups or units)))
                channels = units[-1].width
            abstraction = SetAbstraction(channels, stage, gain, stage.more_scales)
            self.groups.append(UnitGroup(units, False, stage.unit_radius, gain))
            self.abstractions.append(abstraction)
            channels = abstraction.width
            self.widths.append([channels])

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.t_net is not None:
            xyz, _ = self.t_net(xyz)
        levels = [Level(xyz, present(xyz, features))]
        features = xyz if self.xyz_features else features
        for group, abstraction in zip(self.groups, self.abstractions, strict=True):
            xyz, features = abstraction(xyz, group(xyz, features))
            levels.append(Level(xyz, present(features)))
        return Encoding(levels)

    def refiner(self, level: int, width: int) -> nn.Module:
        stage = self.stages[level]
        units = [PlainUnit(width) for _ in range(stage.decoder_units)]
        return UnitGroup(units, stage.decoder_parallel, stage.unit_radius, self.gains[level])
