"""DGCNN (Wang et al., 2019), with the ReLU of the authors' TensorFlow release."""

import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import Backbone, Encoding, Level, TNetWidths, Widths, present
from octant_cnn.nn.edge import EdgeConvolution
from octant_cnn.nn.layers import Layer, PooledLayer, group_max
from octant_cnn.nn.t_net import TNet


class Encoder(Backbone):
    """Edge convolutions, each on a graph of nearest neighbours, and a global feature of them all.

    The first graph is built from the coordinates, and each later one from the features.

    Args:
        edge_widths: The layer widths of each edge convolution.
        global_widths: The width of the layer before the global pooling.
        neighbors: The number of neighbours, a point itself included.
        mean_pooling: Whether the mean over the points is concatenated to their maximum.
        t_net: Whether a `TNet` of `t_net_widths` first aligns the coordinates.
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        edge_widths: list[Widths],
        global_widths: tuple[PositiveInt],
        neighbors: PositiveInt = 20,
        mean_pooling: bool = False,
        t_net: bool = False,
        t_net_widths: TNetWidths = [64, 128, 1024, 512, 256],  # noqa: B006
    ) -> None:
        super().__init__()
        self.neighbor_count, self.mean_pooling = neighbors, mean_pooling
        self.t_net = TNet(3, t_net_widths) if t_net else None
        outputs, (width,) = [widths[-1] for widths in edge_widths], global_widths
        self.convolutions = nn.ModuleList(
            map(EdgeConvolution, [3 + channels, *outputs], edge_widths)
        )
        self.summary = Layer(outputs, width) if mean_pooling else PooledLayer(sum(outputs), width)
        self.widths = [outputs, [width] * (1 + mean_pooling)]

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.t_net is not None:
            xyz, _ = self.t_net(xyz)
        values = torch.cat(present(xyz, features), dim=2)
        outputs: list[Tensor] = []
        for convolution in self.convolutions:
            if outputs:
                index = ops.feature_knn(values, self.neighbor_count)
            else:
                index = ops.knn(xyz, xyz, min(self.neighbor_count, xyz.shape[1]))
            outputs.append(values := convolution(values, index))
        if self.mean_pooling:
            values = self.summary(*outputs)
            pooled = [group_max(values, xyz.shape[1]), values.mean(dim=1, keepdim=True)]
        else:
            pooled = [self.summary(torch.cat(outputs, dim=2))[:, None]]
        return Encoding([Level(xyz, outputs), Level(None, pooled)])
