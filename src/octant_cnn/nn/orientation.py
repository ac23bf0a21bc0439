"""PointSIFT's orientation encoding (Jiang et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import Layer
from octant_cnn.nn.neighborhood import Neighborhood, NeighborLayer


def find_octant_pairs(xyz: Tensor, radius: float, gain: float) -> Neighborhood:
    """The 8 octant neighbours of each point of (B, N, 3), as 4 rows of 2."""
    return Neighborhood(xyz, xyz, ops.octant_neighbors(xyz, radius), slot_count=2, gain=gain)


class OrientationUnit(nn.Module):
    """Reduces the 8 octant neighbours to 4, 2 and 1, with a layer on pairs each time.

    `find_octant_pairs`' result and (B, N, channels) features -> (B, N, width).
    """

    def __init__(self, channels: int, width: int, relu: bool = True) -> None:
        super().__init__()
        self.first = NeighborLayer(2, channels, width)
        self.rest = nn.ModuleList([Layer([2 * width], width), Layer([2 * width], width, relu)])

    def forward(self, pairs: Neighborhood, features: Tensor | None) -> Tensor:
        values = self.first(pairs, features)
        for layer in self.rest:
            values = layer(values.view(len(values), -1, 2 * values.shape[2]))
        return values


class ResidualUnits(nn.Module):
    """Two `OrientationUnit`s, whose output is added to their input or concatenated with it.

    The attribute `width` is the resulting channel count.
    """

    def __init__(self, channels: int, width: int, concatenate: bool) -> None:
        super().__init__()
        self.concatenate, self.width = concatenate, width + channels * concatenate
        self.first = OrientationUnit(channels, width)
        self.second = OrientationUnit(width, width, relu=False)
        self.shortcut = (
            nn.Identity() if concatenate or channels == width else Layer([channels], width)
        )
        if not concatenate:
            # The sum starts as its shortcut. Otherwise the depth makes the first gradients explode.
            nn.init.zeros_(self.second.get_parameter("rest.1.norm.weight"))

    def forward(self, pairs: Neighborhood, features: Tensor | None) -> Tensor:
        values = self.second(pairs, self.first(pairs, features))
        if features is None:
            return values.relu()
        if self.concatenate:
            return torch.cat([values, features], dim=2).relu()
        return (values + self.shortcut(features)).relu()


class PlainUnit(nn.Module):
    """An `OrientationUnit` and a `Layer`, both of `width` channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.unit = OrientationUnit(width, width)
        self.layer = Layer([width], width)

    def forward(self, pairs: Neighborhood, features: Tensor) -> Tensor:
        return self.layer(self.unit(pairs, features))


class UnitGroup(nn.Module):
    """Units on one octant search, in series or `parallel`. A layer fuses several outputs.

    (B, N, 3) `xyz` and (B, N, C) features -> (B, N, width), the last unit's width.
    """

    def __init__(
        self, units: Sequence[ResidualUnits | PlainUnit], parallel: bool, radius: float, gain: float
    ) -> None:
        super().__init__()
        self.units, self.width = nn.ModuleList(units), units[-1].width
        self.parallel, self.radius, self.gain = parallel, radius, gain
        self.fusion = Layer([unit.width for unit in units], self.width) if len(units) > 1 else None

    def forward(self, xyz: Tensor, features: Tensor | None) -> Tensor:
        pairs = find_octant_pairs(xyz, self.radius, self.gain)
        outputs: list[Tensor] = []
        for unit in self.units:
            outputs.append(unit(pairs, outputs[-1] if outputs and not self.parallel else features))
        return outputs[0] if self.fusion is None else self.fusion(*outputs)
