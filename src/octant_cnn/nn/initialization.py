"""The weight initialisation of the authors' release. The layers' own default is Xavier's."""

from torch import nn

from octant_cnn.nn.edge import EdgeConvolution
from octant_cnn.nn.layers import Head, Layer, Linear, PooledLayer
from octant_cnn.nn.neighborhood import NeighborLayer
from octant_cnn.nn.t_net import TNet

_TRUNCATION_CORRECTION = 1.3  # TensorFlow's, for the variance lost beyond two standard deviations


def initialize_he(network: nn.Module) -> None:
    """Redraw the layers' weights from a truncated normal distribution of variance `2 / fan_in`.

    The output layer of a T-Net stays zero, so that its transform starts as the identity.
    """
    t_net_heads = {module.head for module in network.modules() if isinstance(module, TNet)}
    for module in network.modules():
        is_layer = isinstance(
            module, Layer | Linear | PooledLayer | Head | NeighborLayer | EdgeConvolution
        )
        if not is_layer or module in t_net_heads:
            continue
        weights = [weight for weight in module.parameters(recurse=False) if weight.ndim > 1]
        fan_in = sum(weight.shape[:-1].numel() for weight in weights)
        standard_deviation = (_TRUNCATION_CORRECTION * 2 / fan_in) ** 0.5
        for weight in weights:
            nn.init.trunc_normal_(
                weight, std=standard_deviation, a=-2 * standard_deviation, b=2 * standard_deviation
            )
