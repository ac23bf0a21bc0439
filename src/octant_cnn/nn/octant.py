"""The octant block of Xu, Shuai and Liu (2021), equations 1 and 2."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import Layer, group_max
from octant_cnn.nn.neighborhood import Neighborhood, NeighborLayer

Neighbors = Literal["octant", "knn", "knn_sorted"]
Aggregation = Literal["convolution", "mlp"]
Inputs = Literal["all", "offset", "center", "features"]
Output = Literal["residual", "fused", "last"]


def sort_by_octant(xyz: Tensor, index: Tensor) -> Tensor:
    """Stably sort each point's (B, N, K) neighbours in (B, N, 3) `xyz` by their octant."""
    x, y, z = (ops.gather(xyz.detach(), index) > xyz[:, :, None]).long().unbind(3)
    slot_count = index.shape[2]
    keys = (4 * x + 2 * y + z) * slot_count + torch.arange(slot_count, device=index.device)
    return index.gather(2, keys.argsort(dim=2))


class OctantBlock(nn.Module):
    """One neighbour search and several convolutions, which return `fuse(f1, f2, f3) + f3`.

    (B, N, 3) `xyz` and (B, N, channels) `features` -> (B, N, widths[-1]). The keyword arguments
    include the paper's ablations.

    Args:
        channels: The number of input features. With 0, `features` is None.
        widths: The output width of each convolution.
        output: `fused` omits the sum, and `last` the fusion too.
        aggregation: `mlp` shares one layer among the neighbours, and takes their maximum.
        neighbors: `knn` takes the 8 nearest other points, and `knn_sorted` sorts them by octant.
        radius: The maximum distance of the octant search.
        inputs: The coordinate channels that are concatenated to the neighbours' features.
        xyz_features: Without `channels`, the coordinates serve as the input features.
        offset_gain: The factor on the neighbours' offsets.
    """

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        *,
        output: Output = "residual",
        aggregation: Aggregation = "convolution",
        neighbors: Neighbors = "octant",
        radius: float | None = None,
        inputs: Inputs = "all",
        xyz_features: bool = False,
        offset_gain: float = 1.0,
    ) -> None:
        super().__init__()
        if radius is not None and neighbors != "octant":
            raise ValueError("a search radius limits the octant search, which knn replaces")
        self.output, self.neighbors, self.radius, self.gain = output, neighbors, radius, offset_gain
        self.slot_count = 8 if aggregation == "convolution" else 1
        self.center, self.offsets = inputs in ("all", "center"), inputs in ("all", "offset")
        # With neither features nor coordinate channels, there would be nothing to read.
        self.xyz_as_features = (xyz_features or inputs == "features") and not channels
        self.convolutions = nn.ModuleList(
            NeighborLayer(
                self.slot_count, in_width, width, center=self.center, offsets=self.offsets
            )
            for in_width, width in zip(
                [3 if self.xyz_as_features else channels, *widths], widths, strict=False
            )
        )
        self.fusion = None if output == "last" else Layer(widths, widths[-1])

    def forward(self, xyz: Tensor, features: Tensor | None) -> Tensor:
        if self.neighbors == "octant":
            index = ops.octant_neighbors(xyz, self.radius)
        else:
            index = ops.nearest_others(xyz, 8)
        if self.neighbors == "knn_sorted":
            index = sort_by_octant(xyz, index)
        neighborhood = Neighborhood(
            xyz,
            xyz,
            index,
            slot_count=self.slot_count,
            gain=self.gain,
            center=self.center,
            offsets=self.offsets,
        )
        outputs = [xyz if self.xyz_as_features else features]
        for convolution in self.convolutions:
            values = convolution(neighborhood, outputs[-1])
            outputs.append(values if self.slot_count == 8 else group_max(values, 8))
        last = outputs[-1]
        assert last is not None
        if self.fusion is None:
            return last
        fused = self.fusion(*outputs[1:])
        return fused + last if self.output == "residual" else fused
