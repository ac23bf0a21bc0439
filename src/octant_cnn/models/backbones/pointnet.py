"""PointNet (Qi et al., 2017)."""

from pydantic import NonNegativeInt, PositiveInt, validate_call
from torch import Tensor, nn

from octant_cnn.models.backbone import (
    Backbone,
    Encoding,
    Level,
    TNetWidths,
    Widths,
    nonzero,
    present,
)
from octant_cnn.nn.layers import Layer, Mlp, PooledLayer, group_max
from octant_cnn.nn.t_net import TNet, compute_orthogonality_loss

_ORTHOGONALITY_WEIGHT = 0.001


class Encoder(Backbone):
    """Per-point layers of `widths`, their maximum, and layers of `summary_widths` on that.

    Layer indices start at 0. A feature T-Net follows the layer `feature_t_net_after`, and a decoder
    gets the outputs of the layers in `skips`.
    """

    @validate_call
    def __init__(
        self,
        channels: int,
        *,
        widths: Widths,
        summary_widths: list[PositiveInt] | None = None,
        skips: tuple[NonNegativeInt, ...] = (),
        t_net: bool = False,
        t_net_widths: TNetWidths = [64, 128, 1024, 512, 256],  # noqa: B006
        feature_t_net_after: NonNegativeInt | None = None,
    ) -> None:
        super().__init__()
        if len(widths) < 2 or max([*skips, (feature_t_net_after or 0) + 1]) >= len(widths):
            raise ValueError(f"skips and feature_t_net_after must lie within the layers {widths}")
        self.skips, self.feature_t_net_after = sorted(set(skips)), feature_t_net_after
        self.t_net = TNet(3, t_net_widths) if t_net else None
        self.feature_t_net = (
            None if feature_t_net_after is None else TNet(widths[feature_t_net_after], t_net_widths)
        )
        # The last layer fuses with the maximum, unless its points are needed too.
        fuses_last_layer = len(widths) - 1 not in skips
        in_widths = [nonzero(3, channels), *([width] for width in widths)]
        self.layers = nn.ModuleList(
            map(Layer, in_widths, widths[:-1] if fuses_last_layer else widths)
        )
        self.pooled = PooledLayer(widths[-2], widths[-1]) if fuses_last_layer else None
        self.summary = Mlp(widths[-1:], summary_widths) if summary_widths else nn.Identity()
        self.widths = [[widths[layer] for layer in self.skips], (summary_widths or widths)[-1:]]

    def forward(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.t_net is not None:
            xyz, _ = self.t_net(xyz)
        inputs, skip_features = present(xyz, features), []
        penalty: Tensor | float = 0.0
        for layer_index, layer in enumerate(self.layers):
            values = layer(*inputs)
            if layer_index in self.skips:
                skip_features.append(values)
            if self.feature_t_net is not None and layer_index == self.feature_t_net_after:
                values, matrix = self.feature_t_net(values)
                penalty = _ORTHOGONALITY_WEIGHT * compute_orthogonality_loss(matrix)
            inputs = [values]
        if self.pooled is None:
            max_values = group_max(values, xyz.shape[1])
        else:
            max_values = self.pooled(values)[:, None]
        return Encoding(
            [Level(xyz, skip_features), Level(None, [self.summary(max_values)])], penalty
        )
