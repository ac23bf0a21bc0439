"""The layers of the octant U-Net as an ONNX graph. Its pyramid is an input, and stays outside."""

import warnings
from collections.abc import Sequence
from itertools import batched

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from octant_cnn.inference.export import searches
from octant_cnn.inference.export.graph import silence_exporter, to_clean_proto
from octant_cnn.models.octant_unet import OctantUNet
from octant_cnn.nn.pyramid import PyramidLevel


class _Layers(nn.Module):
    def __init__(self, network: OctantUNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        groups = batched(tensors, len(PyramidLevel._fields))
        return self.network.run_layers(features, [PyramidLevel(*group) for group in groups])


def to_onnx(network: OctantUNet, inputs: dict[str, np.ndarray]) -> onnx.ModelProto:
    """`inputs` are from `build_onnx_inputs`, with several voxels and children at every level."""
    features, *tensors = map(torch.tensor, inputs.values())
    child_count = point_count = torch.export.Dim("points", min=2)
    axes: list[dict[int, object]] = []
    for level in range(len(network.strides) + 1):
        count = torch.export.Dim(f"voxels_{level}", min=2)
        slots = {2: torch.export.Dim(f"children_{level}", min=2)} if level else {}
        axes += [{1: count}, {1: count}, {1: child_count}, {1: child_count}, {1: count, **slots}]
        child_count = count
    # The exporter warns of each axis name that several inputs share.
    with silence_exporter(), warnings.catch_warnings(action="ignore", category=UserWarning):
        program = torch.onnx.export(
            _Layers(network).eval(),
            (features, tensors),
            dynamic_shapes=({1: point_count}, axes),
            input_names=list(inputs),
            output_names=["logits"],
            opset_version=searches.OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return to_clean_proto(program.model)
