"""The edge operators against their definitions in float64."""

import numpy as np
import pytest
import torch

from octant_cnn import ops
from octant_cnn.ops.cpu.top_k import select_top_k
from tests.ops.test_layers import (
    assert_batch_norms_match,
    assert_matches_reference,
    create_batch_norm_pair,
    gather_rows,
)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("point_count", "target_count", "width"), [(50, 50, 32), (9, 4, 21)])
def test_edge_norm_max(device, training, point_count, target_count, width):
    torch.manual_seed(0)
    actual_module, expected_module = create_batch_norm_pair(width, training, device)
    index = torch.rand(3, target_count, point_count).topk(7).indices
    # A large mean would cancel in a naive variance.
    inputs = torch.randn(3, point_count, width) + 30 * training, torch.randn(3, target_count, width)

    def compute_expected(sources, targets):
        edges = gather_rows(sources, index) + targets[:, :, None]
        return expected_module(edges.flatten(0, 2)).view(edges.shape).relu().amax(dim=2)

    assert_matches_reference(
        lambda *tensors: ops.edge_norm_max(*tensors, index.to(device), actual_module),
        compute_expected,
        inputs,
        device,
    )
    assert_batch_norms_match(actual_module, expected_module)


@pytest.mark.parametrize(("point_count", "k"), [(1100, 20), (70, 40), (5, 20)])
def test_feature_knn_finds_the_smallest_distances(device, point_count, k):
    features = torch.randn(2, point_count, 12, generator=torch.Generator().manual_seed(0)) + 100
    distances = torch.cdist(features.double(), features.double()).square()
    index = ops.feature_knn(features.to(device), k).cpu()
    expected = distances.sort().values[..., :k]
    torch.testing.assert_close(distances.gather(2, index), expected, rtol=0, atol=1e-3)


def test_top_k_equals_a_stable_sort_and_stays_in_bounds_on_nan():
    rng = np.random.default_rng(0)
    for _ in range(200):
        column_count = int(rng.integers(1, 200))
        k = int(rng.integers(1, column_count + 1))
        scores = rng.integers(rng.integers(1, 300), size=(3, column_count)).astype(np.float32)
        expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        np.testing.assert_array_equal(select_top_k(torch.from_numpy(scores), k), expected)
        scores[rng.random(scores.shape) < rng.random()] = np.nan
        index = select_top_k(torch.from_numpy(scores), k)
        assert index.min() >= 0
        assert index.max() < column_count
