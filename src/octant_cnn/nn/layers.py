"""Per-point layers: linear, batch norm, ReLU. Batch norm would cancel a bias, so there is none."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.nn.dropout import Dropout


def create_xavier_parameter(*shape: int, fan_in: int) -> nn.Parameter:
    """A parameter of `shape`, whose last axis is the fan-out, with Xavier's uniform values."""
    bound, values = (6 / (fan_in + shape[-1])) ** 0.5, torch.empty(shape)
    # A stored model is first built on the meta device, where `uniform_` would import SymPy.
    return nn.Parameter(values if values.is_meta else values.uniform_(-bound, bound))


class Coarse(NamedTuple):
    """(B, M, C) `features` at (B, M, 3) `xyz`, to be interpolated to (B, N, 3) `queries`."""

    features: Tensor
    xyz: Tensor
    queries: Tensor


class Gathered(NamedTuple):
    """(B, M, C) `features`, of which each of N points takes the one in (B, N, 1) `rows`."""

    features: Tensor
    rows: Tensor


LayerInput = Tensor | Coarse | Gathered


class Layer(nn.Module):
    """Linear, batch norm and ReLU on the concatenation of its inputs, which is never built.

    Each input is (B, N, C), (B, 1, C) for a whole cloud, `Coarse` or `Gathered`. The last three are
    multiplied before they are expanded, which is cheaper. The output is (B, N, width).

    Args:
        in_widths: The channel count C of each input.
        width: The number of output channels.
        relu: Whether a ReLU follows the batch norm.
    """

    def __init__(self, in_widths: Sequence[int], width: int, relu: bool = True) -> None:
        super().__init__()
        self.in_widths, self.relu = list(in_widths), relu
        self.weight = create_xavier_parameter(sum(in_widths), width, fan_in=sum(in_widths))
        self.norm = nn.BatchNorm1d(width)

    def forward(self, *inputs: LayerInput) -> Tensor:
        weights = self.weight.split(self.in_widths) if len(inputs) > 1 else [self.weight]
        sums = []
        terms_by_shape: dict[str, list[ops.Term]] = {}  # a symbolic shape has no hash
        for values, weight in zip(inputs, weights, strict=True):
            if isinstance(values, Coarse):
                projected = ops.linear_sum([ops.Term(values.features, weight)])
                sums.append(ops.interpolate(projected, values.xyz, values.queries))
                continue
            if isinstance(values, Gathered):
                neighbors = ops.Neighbors(values.rows, values.features.shape[1])
                term, shape = ops.Term(values.features, weight, neighbors), values.rows.shape
            else:
                term, shape = ops.Term(values, weight), values.shape
            terms_by_shape.setdefault(str(shape[:-1]), []).append(term)
        if self.relu and isinstance(inputs[0], Gathered) and not sums and len(terms_by_shape) == 1:
            return ops.linear_norm(terms_by_shape.popitem()[1], self.norm)
        first, *rest = sums + [ops.linear_sum(terms) for terms in terms_by_shape.values()]
        return ops.batch_norm(sum(rest, first), self.norm, self.relu, inplace=True)

    def extra_repr(self) -> str:
        return f"{self.in_widths} -> {self.weight.shape[1]}"


class Linear(nn.Module):
    """A linear map with a bias, and no batch norm: (..., in_width) -> (..., width)."""

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        self.weight = create_xavier_parameter(in_width, width, fan_in=in_width)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, values: Tensor) -> Tensor:
        return ops.linear_sum([ops.Term(values, self.weight)]) + self.bias


class PooledLayer(nn.Module):
    """A `Layer` fused with the maximum over a group: (..., K, in_width) -> (..., width)."""

    def __init__(self, in_width: int, width: int, relu: bool = True) -> None:
        super().__init__()
        self.relu = relu
        self.weight = create_xavier_parameter(in_width, width, fan_in=in_width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, values: Tensor) -> Tensor:
        return ops.linear_norm_max(values, self.weight, self.norm, self.relu)


class Mlp(nn.Module):
    """`Layer`s in series: the inputs of a `Layer` -> (B, N, widths[-1]).

    Args:
        in_widths: The channel count of each input.
        widths: The output width of each layer.
        dropout: The dropout rate after each layer, or empty for none.
    """

    def __init__(
        self, in_widths: Sequence[int], widths: Sequence[int], dropout: Sequence[float] = ()
    ) -> None:
        super().__init__()
        if not widths or len(dropout) not in (0, len(widths)):
            raise ValueError(
                f"expected at least one width, and a dropout rate for each or none; "
                f"got {list(widths)} and {list(dropout)}"
            )
        self.steps = nn.ModuleList()
        for width, dropout_rate in zip(widths, dropout or [0] * len(widths), strict=True):
            self.steps.extend(
                [Layer(in_widths, width), *([Dropout(dropout_rate)] if dropout_rate else [])]
            )
            in_widths = [width]

    def forward(self, *inputs: LayerInput) -> Tensor:
        first, *rest = self.steps
        values = first(*inputs)
        for step in rest:
            values = step(values)
        return values


class PooledMlp(nn.Module):
    """At least two layers, and then the maximum over points: (B, N, C) inputs -> (B, 1, width)."""

    def __init__(self, in_widths: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.points = Mlp(in_widths, widths[:-1])
        self.pooled = PooledLayer(widths[-2], widths[-1])

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.pooled(self.points(*inputs))[:, None]


class Head(nn.Module):
    """An `Mlp`, then a linear output with a bias: its inputs -> (B, N, output_count)."""

    def __init__(
        self,
        in_widths: Sequence[int],
        widths: Sequence[int],
        dropout: Sequence[float],
        output_count: int,
    ) -> None:
        super().__init__()
        self.hidden = Mlp(in_widths, widths, dropout)
        self.weight = create_xavier_parameter(widths[-1], output_count, fan_in=widths[-1])
        self.bias = nn.Parameter(torch.zeros(output_count))

    def forward(self, *inputs: LayerInput) -> Tensor:
        return ops.linear_sum([ops.Term(self.hidden(*inputs), self.weight)]) + self.bias


def group_max(features: Tensor, group_size: int) -> Tensor:
    """The maximum over consecutive groups of points: (B, N, C) -> (B, N / group_size, C)."""
    batch_size, point_count, _ = features.shape
    groups = torch.arange(point_count, device=features.device).view(-1, group_size)
    return ops.gather_max(features, groups.expand(batch_size, -1, -1))
