"""The searches under `torch.export`, and their ONNX forms."""

import onnxruntime
import pytest
import torch
from torch import nn

from octant_cnn import ops
from octant_cnn.inference.export.graph import to_onnx


class Searches(nn.Module):
    """A radius of 0.5 is a distance on the grid, and some shifted centres have empty balls."""

    def forward(self, xyz):
        indices = [
            ops.octant_neighbors(xyz),
            ops.octant_neighbors(xyz, 0.5),
            ops.farthest_point_sample(xyz, 70),
            ops.farthest_point_sample(xyz, 1),
            ops.ball_query(xyz, xyz + 0.5, 0.5, 12),
            ops.knn(xyz, xyz + 0.125, 3),
            ops.nearest_others(xyz, 8),
        ]
        return torch.cat([index.flatten(1) for index in indices], dim=1)


def create_clouds(point_count):
    generator = torch.Generator().manual_seed(point_count)
    xyz = torch.rand(4, point_count, 3, generator=generator)
    xyz[1:] = (xyz[1:] * 4).round() / 4
    xyz[2, :, 1] = 0
    xyz[3] = 0.25
    return xyz


@pytest.mark.parametrize("point_count", [5, 150])
def test_onnx_finds_the_same_indices(point_count):
    model = to_onnx(Searches(), {"xyz": torch.rand(1, point_count, 3).numpy()})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    xyz = create_clouds(point_count)
    assert torch.from_numpy(session.run(None, {"xyz": xyz.numpy()})[0]).equal(Searches()(xyz))


def test_exported_program_searches_each_new_input():
    program = torch.export.export(Searches(), (torch.rand(4, 40, 3),))
    assert program.module()(create_clouds(40)).equal(Searches()(create_clouds(40)))
