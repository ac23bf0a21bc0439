import numpy as np
import torch

from octant_cnn import ops
from octant_cnn.nn import OctantBlock
from octant_cnn.nn.octant import sort_by_octant


def test_octant_block_returns_its_last_width_for_each_point():
    block = OctantBlock(4, [8, 16])
    assert block(torch.rand(2, 30, 3), torch.rand(2, 30, 4)).shape == (2, 30, 16)


def test_sort_by_octant_keeps_the_distance_order_within_an_octant():
    xyz = torch.rand(1, 50, 3, generator=torch.Generator().manual_seed(0))
    index, points = ops.nearest_others(xyz, 8), xyz[0].numpy()
    expected = [
        sorted(row, key=lambda j: (*(points[j] > center), np.linalg.norm(points[j] - center)))
        for row, center in zip(index[0].tolist(), points, strict=True)
    ]
    assert sort_by_octant(xyz, index)[0].tolist() == expected
