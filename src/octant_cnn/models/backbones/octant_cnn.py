"""Octant-CNN: octant blocks, with sub-sampling that has no parameters."""

from pydantic import PositiveFloat, validate_call
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    Stage,
    TNetWidths,
    compute_offset_gains,
)
from octant_cnn.nn.abstraction import sample_centers
from octant_cnn.nn.layers import group_max
from octant_cnn.nn.octant import Aggregation, Inputs, Neighbors, OctantBlock, Output
from octant_cnn.nn.t_net import TNet
from octant_cnn.nn.yaw import canonicalize_yaw


class Encoder(Backbone):
    """An `OctantBlock` for each stage, each followed by a ball query and a maximum.

    The arguments that are not listed here are those of `OctantBlock`.

    Args:
        stages: The widths and the subsampling of each block.
        any_heading: Whether each cloud is first rotated by `canonicalize_yaw`.
        t_net: Whether a `TNet` of `t_net_widths` first aligns the coordinates.
        offset_gain: If set, each stage multiplies its offsets by this over its radius.
        search_radii: The radius of the octant search in each stage.
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        stages: list[Stage],
        any_heading: bool = False,
        t_net: bool = False,
        t_net_widths: TNetWidths = [64, 128, 1024, 512, 256],  # noqa: B006
        offset_gain: PositiveFloat | None = None,
        output: Output = "residual",
        aggregation: Aggregation = "convolution",
        neighbors: Neighbors = "octant",
        search_radii: list[PositiveFloat] | None = None,
        inputs: Inputs = "all",
        xyz_features: bool = False,
    ) -> None:
        super().__init__()
        if search_radii is not None and len(search_radii) != len(stages):
            raise ValueError(f"{len(search_radii)} search radii do not fit {len(stages)} stages")
        self.stages, self.any_heading = stages, any_heading
        self.t_net = TNet(3, t_net_widths) if t_net else None
        outputs = [stage.widths[-1] for stage in stages]
        self.blocks = nn.ModuleList(
            OctantBlock(
                [channels, *outputs][i],
                stages[i].widths,
                output=output,
                aggregation=aggregation,
                neighbors=neighbors,
                radius=search_radii[i] if search_radii else None,
                inputs=inputs,
                xyz_features=xyz_features,
                offset_gain=gain,
            )
            for i, gain in enumerate(compute_offset_gains(stages, offset_gain))
        )
        self.widths = [*([3, width] for width in outputs), outputs[-1:]]

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.any_heading:
            xyz = canonicalize_yaw(xyz)
        if self.t_net is not None:
            xyz, _ = self.t_net(xyz)
        levels = []
        for block, stage in zip(self.blocks, self.stages, strict=True):
            values = block(xyz, features)
            levels.append(Level(xyz, [xyz, values]))
            if stage.points is None:
                return Encoding([*levels, Level(None, [group_max(values, xyz.shape[1])])])
            centers = sample_centers(xyz, stage.points)
            balls = ops.ball_query(xyz, centers, stage.radius, stage.neighbors)
            xyz, features = centers, ops.gather_max(values, balls)
        assert features is not None
        return Encoding([*levels, Level(xyz, [features])])
