"""Building blocks of the networks. Tensors are channels-last: (B, N, C)."""

from octant_cnn.nn.abstraction import BallAbstraction, sample_centers
from octant_cnn.nn.dither import add_dither
from octant_cnn.nn.dropout import Dropout
from octant_cnn.nn.edge import EdgeConvolution
from octant_cnn.nn.initialization import initialize_he
from octant_cnn.nn.layers import Coarse, Head, Layer, Mlp, PooledLayer, PooledMlp, group_max
from octant_cnn.nn.neighborhood import Neighborhood, NeighborLayer
from octant_cnn.nn.octant import OctantBlock
from octant_cnn.nn.orientation import (
    OrientationUnit,
    PlainUnit,
    ResidualUnits,
    UnitGroup,
    find_octant_pairs,
)
from octant_cnn.nn.prepared import PreparedNetwork
from octant_cnn.nn.t_net import TNet, compute_orthogonality_loss
from octant_cnn.nn.yaw import canonicalize_yaw

__all__ = [
    "BallAbstraction",
    "Coarse",
    "Dropout",
    "EdgeConvolution",
    "Head",
    "Layer",
    "Mlp",
    "NeighborLayer",
    "Neighborhood",
    "OctantBlock",
    "OrientationUnit",
    "PlainUnit",
    "PooledLayer",
    "PooledMlp",
    "PreparedNetwork",
    "ResidualUnits",
    "TNet",
    "UnitGroup",
    "add_dither",
    "canonicalize_yaw",
    "compute_orthogonality_loss",
    "find_octant_pairs",
    "group_max",
    "initialize_he",
    "sample_centers",
]
