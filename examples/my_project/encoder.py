"""A backbone of edge convolutions."""

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import Backbone, Encoding, Level


class EdgeEncoder(Backbone):
    """Each layer takes the maximum over the edges from a point to its `neighbors` nearest."""

    def __init__(self, channels: int, *, widths: list[int], neighbors: int = 8) -> None:
        super().__init__()
        self.neighbor_count = neighbors
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * input_width, width), nn.LayerNorm(width), nn.ReLU())
            for input_width, width in zip([3 + channels, *widths], widths, strict=False)
        )
        # One level for the points, and one for the whole cloud.
        self.widths = [[widths[-1]], [widths[-1]]]

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        index = ops.knn(xyz, xyz, self.neighbor_count)
        values = xyz if features is None else torch.cat([xyz, features], dim=2)
        for layer in self.layers:
            neighbors = ops.gather(values, index)
            centers = values[:, :, None].expand_as(neighbors)
            values = layer(torch.cat([centers, neighbors - centers], dim=3)).amax(dim=2)
        return Encoding([Level(xyz, [values]), Level(None, [values.amax(dim=1, keepdim=True)])])
