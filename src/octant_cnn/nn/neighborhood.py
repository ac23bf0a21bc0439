"""A layer that reads several neighbours at once, with separate weights for each."""

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import create_xavier_parameter


class Neighborhood:
    """The result of one search, prepared for all the `NeighborLayer`s that use it.

    Args:
        xyz: (B, N, 3) points.
        centers: (B, M, 3) query points.
        index: (B, M, K) indices into `xyz`.
        slot_count: The number of neighbours in one row, which gives M * K / slot_count rows.
        gain: The factor on the offsets.
        center: Whether `geometry` has the centres' coordinates.
        offsets: Whether `geometry` has the offsets `center - neighbour`.
    """

    def __init__(
        self,
        xyz: Tensor,
        centers: Tensor,
        index: Tensor,
        *,
        slot_count: int,
        gain: float = 1.0,
        center: bool = False,
        offsets: bool = True,
    ) -> None:
        batch_size = len(xyz)
        self.neighbors = ops.Neighbors(index.reshape(batch_size, -1, slot_count), xyz.shape[1])
        channels = []
        if center:
            rows_per_center = index.shape[2] // slot_count
            channels.append(centers[:, :, None].expand(-1, -1, rows_per_center, -1).flatten(1, 2))
        if offsets:
            channels.append(
                ops.compute_offsets(xyz, centers, index, gain).view(batch_size, -1, 3 * slot_count)
            )
        self.geometry = torch.cat(channels, dim=2) if channels else None


class NeighborLayer(nn.Module):
    """One layer on `(x_i, x_i - x_ij, f_ij)` for the `slot_count` neighbours j of each row i.

    A `Neighborhood` and (B, N, channels) features -> (B, rows, width). `slot_count`, `center` and
    `offsets` must match the `Neighborhood`.
    """

    def __init__(
        self,
        slot_count: int,
        channels: int,
        width: int,
        *,
        center: bool = False,
        offsets: bool = True,
    ) -> None:
        super().__init__()
        fan_in = slot_count * (3 * center + 3 * offsets + channels)
        self.center_weight = (
            create_xavier_parameter(slot_count, 3, width, fan_in=fan_in) if center else None
        )
        self.offset_weight = (
            create_xavier_parameter(slot_count * 3, width, fan_in=fan_in) if offsets else None
        )
        self.feature_weight = (
            create_xavier_parameter(slot_count * channels, width, fan_in=fan_in)
            if channels
            else None
        )
        self.norm = nn.BatchNorm1d(width)

    def forward(self, neighborhood: Neighborhood, features: Tensor | None) -> Tensor:
        terms = []
        if neighborhood.geometry is not None:
            # Every slot sees the same centre, so their weights act as their sum.
            weights = [] if self.center_weight is None else [self.center_weight.sum(dim=0)]
            weights += [] if self.offset_weight is None else [self.offset_weight]
            terms.append(ops.Term(neighborhood.geometry, torch.cat(weights)))
        if self.feature_weight is not None:
            assert features is not None
            terms.append(ops.Term(features, self.feature_weight, neighborhood.neighbors))
        return ops.batch_norm(ops.linear_sum(terms), self.norm, inplace=True)
