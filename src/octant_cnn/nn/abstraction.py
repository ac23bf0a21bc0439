"""PointNet++'s set abstraction."""

from collections.abc import Sequence

from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.layers import Layer, PooledLayer
from octant_cnn.nn.neighborhood import Neighborhood, NeighborLayer


def sample_centers(xyz: Tensor, center_count: int) -> Tensor:
    """The coordinates of `center_count` farthest points: (B, N, 3) -> (B, count, 3)."""
    return ops.gather(xyz, ops.farthest_point_sample(xyz, center_count))


class BallAbstraction(nn.Module):
    """Layers on the offset and features of each point in a ball, and then their maximum.

    Args:
        channels: The number of input features, which may be 0.
        widths: The output width of each layer; at least two.
        radius: The radius of the ball around each centre.
        neighbor_count: The number of points taken from each ball.
        gain: The factor on the offsets.
        relu: Whether the last layer has a ReLU.
    """

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        radius: float,
        neighbor_count: int,
        gain: float,
        relu: bool = True,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"an abstraction needs at least two widths, got {list(widths)}")
        self.radius, self.neighbor_count, self.gain = radius, neighbor_count, gain
        self.first = NeighborLayer(1, channels, widths[0])
        self.middle = nn.Sequential(*map(Layer, ([w] for w in widths), widths[1:-1]))
        self.last = PooledLayer(widths[-2], widths[-1], relu)

    def forward(self, xyz: Tensor, features: Tensor | None, centers: Tensor) -> Tensor:
        """(B, N, 3), (B, N, channels) and (B, M, 3) -> (B, M, widths[-1])."""
        index = ops.ball_query(xyz, centers, self.radius, self.neighbor_count)
        values = self.first(
            Neighborhood(xyz, centers, index, slot_count=1, gain=self.gain), features
        )
        return self.last(self.middle(values).unflatten(1, index.shape[1:]))
