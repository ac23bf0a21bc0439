"""The operators on one large cloud, as the octant U-Net calls them."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from octant_cnn import ops


@pytest.mark.parametrize(
    ("row_count", "channel_count", "width"), [(1, 3, 5), (97, 32, 32), (300, 70, 48), (50, 20, 150)]
)
@pytest.mark.parametrize("has_residual", [False, True])
def test_inference_matches_plain_pytorch(row_count, channel_count, width, has_residual):
    torch.manual_seed(0)
    own, others = torch.randn(1, row_count, 7), torch.randn(1, 40, channel_count)
    index = torch.randint(40, (1, row_count, 8))
    weight, norm = torch.randn(7 + 8 * channel_count, width), nn.BatchNorm1d(width).eval()
    residual = torch.randn(1, row_count, width) if has_residual else None
    terms = [ops.Term(own, weight[:7]), ops.Term(others, weight[7:], ops.Neighbors(index, 40))]
    with torch.no_grad():
        for values in (norm.weight, norm.bias, norm.running_mean):
            values.normal_()
        norm.running_var.uniform_(100, 400)
        expected = norm(torch.cat([own[0], others[0, index[0]].flatten(1)], dim=1) @ weight).relu()
        actual = ops.linear_norm(terms, norm, residual)
    expected = expected[None] + (residual if has_residual else 0)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_a_residual_of_another_shape_is_rejected():
    terms = [ops.Term(torch.ones(1, 5, 3), torch.ones(3, 4))]
    with torch.no_grad(), pytest.raises(ValueError, match="expected one shape with 4 channels"):
        ops.linear_norm(terms, nn.BatchNorm1d(4).eval(), torch.ones(1, 2, 4))


@pytest.mark.parametrize("sizes", [[600], [300, 1, 500], [200, 200, 200, 200]])
def test_concatenated_clouds_are_shared_between_threads(sizes):
    torch.manual_seed(0)
    starts, count = np.cumsum([0, *sizes]), sum(sizes)
    parts = [torch.randint(start, stop, (stop - start, 8)) for start, stop in pairwise(starts)]
    neighbors = ops.Neighbors(torch.cat(parts)[None], count)
    assert (np.diff(neighbors.routing.bounds[0]) > 0).sum() >= sum(size > 1 for size in sizes)
    operands = torch.randn(1, count, 5).requires_grad_(), torch.randn(40, 6).requires_grad_()
    actual = ops.linear_sum([ops.Term(*operands, neighbors)])
    expected = operands[0][:, neighbors.index[0]].flatten(2) @ operands[1]
    results = [[r, *torch.autograd.grad(r.square().mean(), operands)] for r in (actual, expected)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
