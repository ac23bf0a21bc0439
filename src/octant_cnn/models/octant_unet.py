"""A residual U-Net of octant convolutions over a voxel pyramid."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import Gathered, Head, Layer, create_xavier_parameter
from octant_cnn.nn.pyramid import PyramidLevel, build_pyramid, concatenate_clouds
from octant_cnn.ops.cpu.voxel_geometry import CHILD_FEATURE_COUNT, NEIGHBOR_FEATURE_COUNT
from octant_cnn.ops.cpu.voxels import VOXEL_STATISTIC_COUNT

_HEAD_ROW_COUNT = 1 << 16  # of one pass of the head in evaluation, which bounds its memory


class ResidualConvolution(nn.Module):
    """Adds to each voxel's (1, M, width) features a layer on them and on its octant neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        fan_in = 9 * width + NEIGHBOR_FEATURE_COUNT
        self.own_weight = create_xavier_parameter(width, width, fan_in=fan_in)
        self.geometry_weight = create_xavier_parameter(NEIGHBOR_FEATURE_COUNT, width, fan_in=fan_in)
        self.feature_weight = create_xavier_parameter(8 * width, width, fan_in=fan_in)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, features: Tensor, geometry: Tensor, neighbors: ops.Neighbors) -> Tensor:
        terms = [
            ops.Term(features, self.own_weight),
            ops.Term(geometry, self.geometry_weight),
            ops.Term(features, self.feature_weight, neighbors),
        ]
        return ops.linear_norm(terms, self.norm, residual=features)


class OctantUNet(nn.Module):
    """(B, N, 3) `xyz` in voxels and (B, N, channels) `features` -> (B, N, output_count).

    It reads only the offsets between points, so a cloud may have any extent. Going down, a voxel
    takes the maximum over its children. Going up, each child gets its voxel's features.

    Args:
        widths: The number of features at each level, from fine to coarse.
        depths: The number of convolutions at each level on the way down. The way up has one.
        strides: The ratio of each level's voxel size to that of the level before.
        head_widths: The hidden layers on each point's features, its offset and its voxel's output.
        context_drop_rate: The fraction of the coarsest voxels in which training hides the coarse
            levels from the finest two, so that a small dataset is not learnt by its layout.
    """

    dither: float = 0.0
    """The amplitude, in voxels, of the noise that breaks ties in the octant searches."""
    is_replayable = False  # its pyramid is built in NumPy, and its sizes depend on the points

    def __init__(
        self,
        *,
        channels: int,
        output_count: int,
        widths: Sequence[int],
        depths: Sequence[int],
        strides: Sequence[int],
        head_widths: Sequence[int],
        context_drop_rate: float = 0.0,
    ) -> None:
        super().__init__()
        if not len(widths) == len(depths) == len(strides) + 1:
            raise ValueError(
                "expected as many depths as widths, and one stride fewer; "
                f"got {list(widths)}, {list(depths)} and {list(strides)}"
            )
        self.channels, self.strides = channels, list(strides)
        self.context_drop_rate = context_drop_rate
        self.stem = Layer([channels + VOXEL_STATISTIC_COUNT], widths[0])
        self.encoder = nn.ModuleList(
            nn.ModuleList(ResidualConvolution(width) for _ in range(depth))
            for width, depth in zip(widths, depths, strict=True)
        )
        self.down = nn.ModuleList(
            Layer([fine, CHILD_FEATURE_COUNT], coarse) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(
            Layer([coarse, fine, CHILD_FEATURE_COUNT], fine) for fine, coarse in pairwise(widths)
        )
        self.decoder = nn.ModuleList(ResidualConvolution(width) for width in widths[:-1])
        self.head = Head([widths[0], channels, CHILD_FEATURE_COUNT], head_widths, [], output_count)

    def forward(self, xyz: Tensor, features: Tensor, category: None = None) -> Tensor:
        if xyz.ndim != 3 or xyz.shape[2] != 3 or not xyz.numel():
            raise ValueError(f"xyz must be (B, N, 3) and not empty, got {tuple(xyz.shape)}")
        expected = (*xyz.shape[:2], self.channels)
        if (actual := None if features is None else tuple(features.shape)) != expected:
            raise ValueError(f"features must be {expected}, got {actual}")
        return self.label_clouds(list(xyz), features.flatten(0, 1)).view(*xyz.shape[:2], -1)

    def label_clouds(self, clouds: Sequence[Tensor], features: Tensor) -> Tensor:
        """(N, output_count) logits for (N_i, 3) `clouds`, whose `features` are concatenated."""
        xyz = clouds[0] if len(clouds) == 1 else concatenate_clouds(clouds, self.strides)
        levels = build_pyramid(xyz, features, self.strides, self.dither)
        return self.run_layers(features[None], levels)[0]

    def build_onnx_inputs(self, xyz: np.ndarray, features: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs of the exported `run_layers`, for float32 (N, 3) and (N, channels) arrays."""
        levels = build_pyramid(torch.tensor(xyz), torch.tensor(features), self.strides, self.dither)
        return {"features": features[None]} | {
            f"{name}_{index}": tensor.numpy()
            for index, level in enumerate(levels)
            for name, tensor in level._asdict().items()
        }

    def run_layers(self, features: Tensor, levels: Sequence[PyramidLevel]) -> Tensor:
        """(1, N, channels) `features` and their pyramid -> (1, N, output_count)."""
        values, skips = self.stem(levels[0].contents), []
        for index, (level, convolutions) in enumerate(zip(levels, self.encoder, strict=True)):
            if index:
                values = self.down[index - 1](values, level.child_geometry)
                values = ops.gather_max(values, level.contents)
            neighbors = ops.Neighbors(level.neighbors, values.shape[1])
            for convolution in convolutions.children():
                values = convolution(values, level.geometry, neighbors)
            skips.append((values, neighbors))
        skips.pop()
        for index in reversed(range(len(self.up))):
            coarse, (skip, neighbors) = levels[index + 1], skips.pop()
            if index == 1 and self.training and self.context_drop_rate:
                values = values * self._sample_context_mask(levels)
            values = self.up[index](Gathered(values, coarse.parents), skip, coarse.child_geometry)
            values = self.decoder[index](values, levels[index].geometry, neighbors)
        inputs = levels[0].parents, features, levels[0].child_geometry
        is_whole = self.training or torch.compiler.is_exporting()
        chunks = (
            [inputs]
            if is_whole
            else zip(*(t.split(_HEAD_ROW_COUNT, 1) for t in inputs), strict=True)
        )
        return torch.cat(
            [self.head(Gathered(values, parents), *others) for parents, *others in chunks], dim=1
        )

    def _sample_context_mask(self, levels: Sequence[PyramidLevel]) -> Tensor:
        """(1, M, 1) bool for the voxels of level 2, which is constant in each coarsest voxel."""
        mask = torch.rand_like(levels[-1].geometry[..., :1]) >= self.context_drop_rate
        for level in reversed(levels[3:]):
            mask = ops.gather(mask, level.parents[..., 0])
        return mask
