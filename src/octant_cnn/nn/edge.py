"""DGCNN's edge convolution."""

from collections.abc import Sequence

from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import Layer, PooledLayer, create_xavier_parameter


class EdgeConvolution(nn.Module):
    """Layers on `(f_j - f_i, f_i)` for each neighbour j of each point i, and their maximum over j.

    (B, N, channels) features and (B, N, K) indices -> (B, N, widths[-1]). The first layer is linear
    in both points, so it multiplies each point once, and not each edge.
    """

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.weight = create_xavier_parameter(2 * channels, widths[0], fan_in=2 * channels)
        self.norm = nn.BatchNorm1d(widths[0])
        self.middle = nn.Sequential(*map(Layer, ([w] for w in widths), widths[1:-1]))
        self.last = PooledLayer(widths[-2], widths[-1]) if len(widths) > 1 else None

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        source_weight, center_weight = self.weight.chunk(2)
        targets = ops.linear_sum([ops.Term(features, center_weight - source_weight)])
        if self.last is None:
            sources = ops.linear_sum([ops.Term(features, source_weight)])
            return ops.edge_norm_max(sources, targets, index, self.norm)
        neighbors = ops.Neighbors(index.flatten(1)[..., None], features.shape[1])
        sources = ops.linear_sum([ops.Term(features, source_weight, neighbors)])
        edges = sources.unflatten(1, index.shape[1:]) + targets[:, :, None]
        return self.last(self.middle(ops.batch_norm(edges, self.norm, inplace=True)))
