"""PointNet's alignment network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from octant_cnn.nn.layers import Head, PooledMlp

_QUANTIZATION_SCALE = 1024  # rounding the matrix moves a point far less than jitter does


class TNet(nn.Module):
    """Predicts a (C, C) matrix for each cloud of (B, N, C), and applies it.

    The matrix starts as the identity.

    Args:
        channels: C, which is 3 for coordinates.
        widths: Three per-point layers, and then at least one after the maximum.
    """

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.summary = PooledMlp([channels], widths[:3])
        self.head = Head(widths[2:3], widths[3:], dropout=(), output_count=channels**2)
        nn.init.zeros_(self.head.weight)

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The transformed values and the (B, C, C) matrices."""
        batch_size, _, channels = values.shape
        residual = self.head(self.summary(values)).view(batch_size, channels, channels)
        # Searches follow, so coordinates keep their precision.
        with torch.autocast(values.device.type, enabled=False):
            matrix = residual.to(values.dtype) + torch.eye(channels, device=values.device)
            if channels == 3 and not self.training:
                return _multiply_reproducibly(values, matrix)
            if channels == 3 and values.is_cuda:  # a matrix product could round them to TF32
                return (values[..., None] * matrix[:, None]).sum(dim=2), matrix
            return values.to(matrix.dtype) @ matrix, matrix


def _multiply_reproducibly(xyz: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """`xyz @ matrix`, with the same bits on every runtime and in every batch, and the matrix used.

    On a quantised scan, those last bits decide the searches' ties. So the matrix is rounded, and
    the sum has a fixed order.
    """
    matrix = (matrix.detach() * _QUANTIZATION_SCALE).round() / _QUANTIZATION_SCALE + (
        matrix - matrix.detach()
    )
    x, y, z = (xyz[..., axis, None] * matrix[:, None, axis] for axis in range(3))
    return x + y + z, matrix


def compute_orthogonality_loss(matrix: Tensor) -> Tensor:
    """Half the squared distance of `A A^T` from the identity, summed over (B, C, C)."""
    identity = torch.eye(matrix.shape[1], device=matrix.device)
    return (matrix @ matrix.mT - identity).square().sum() / 2
