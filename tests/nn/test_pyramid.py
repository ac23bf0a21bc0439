import numpy as np
import pytest
import torch

from octant_cnn.models.octant_unet import OctantUNet
from octant_cnn.nn import PreparedNetwork
from octant_cnn.nn.pyramid import build_pyramid

STRIDES = [3, 2]


def test_levels_match_a_grouping_by_numpy():
    rng = np.random.default_rng(0)
    xyz = rng.normal(0, 5, (1500, 3)).astype(np.float32)
    features = rng.random((1500, 2), np.float32)
    levels = build_pyramid(torch.tensor(xyz), torch.tensor(features), STRIDES)
    voxels = np.arange(len(xyz))
    for level, size in zip(levels, (1, 3, 6), strict=True):
        parents = level.parents[0, :, 0].numpy()
        voxels = parents[voxels]
        cells, expected = np.unique(np.floor(xyz / size), axis=0, return_inverse=True)
        assert len(set(zip(voxels, expected, strict=True))) == len(cells) == voxels.max() + 1
        members = [np.flatnonzero(voxels == voxel) for voxel in range(len(cells))]
        lowest = np.array([xyz[indices[xyz[indices, 2].argmin()]] for indices in members])
        offsets = (lowest[:, None] - lowest[level.neighbors[0]]).reshape(-1, 24) / size
        compressed = offsets / np.sqrt(np.abs(offsets) + 0.05)
        np.testing.assert_allclose(level.geometry[0, :, :24], compressed, atol=1e-5)
        if size == 1:
            means = [features[indices].mean(axis=0) for indices in members]
            np.testing.assert_allclose(level.contents[0, :, :2], means, atol=1e-6)
        else:
            children = [set(np.flatnonzero(parents == voxel)) for voxel in range(len(cells))]
            assert list(map(set, level.contents[0].tolist())) == children


def test_planes_give_the_slope_of_a_surface_and_the_height_above_it():
    xy = np.random.default_rng(0).uniform(0, 30, (4000, 2))
    xyz = np.column_stack([xy, 0.3 * xy[:, 0]])
    xyz[:200, 2] += 0.25
    (level, *_) = build_pyramid(torch.tensor(xyz), torch.empty(4000, 0), STRIDES)
    assert level.geometry[0, :, 30].median() == pytest.approx(0.3 / 0.35**0.5, abs=0.02)
    heights = level.child_geometry[0, :, 3]
    assert heights[:200].median() == pytest.approx(1.5 / 1.55**0.5, abs=0.1)
    assert heights[200:].abs().median() < 0.1


def test_every_parameter_learns_and_the_clouds_of_a_batch_do_not_mix():
    torch.manual_seed(0)
    sizes = {"widths": [8, 8, 8], "depths": [1, 1, 1], "strides": STRIDES, "head_widths": [8]}
    network = OctantUNet(channels=2, output_count=3, **sizes)
    xyz, features = (torch.randn(3, 300, 3) * 320).round() / 64, torch.rand(3, 300, 2)
    network(xyz, features).square().mean().backward()
    assert [name for name, p in network.named_parameters() if not p.grad.any()] == []
    alone = network.eval()(xyz[1:2] + 60, features[1:2])
    torch.testing.assert_close(alone, network(xyz, features)[1:2], atol=1e-4, rtol=1e-4)


def test_a_prepared_unet_follows_its_input():
    torch.manual_seed(0)
    sizes = {"widths": [8, 8, 8], "depths": [1, 1, 1], "strides": STRIDES, "head_widths": [8]}
    network = OctantUNet(channels=2, output_count=3, **sizes).eval()
    prepared = PreparedNetwork(network)
    for _ in range(2):
        xyz, features = 5 * torch.randn(1, 300, 3), torch.rand(1, 300, 2)
        torch.testing.assert_close(prepared(xyz, features), network(xyz, features))
