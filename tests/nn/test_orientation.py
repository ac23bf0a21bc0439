import torch

from octant_cnn.nn import ResidualUnits, find_octant_pairs


def test_additive_pointsift_unit_starts_as_its_shortcut():
    xyz, features = torch.rand(2, 20, 3), torch.rand(2, 20, 8)
    units = ResidualUnits(8, 8, concatenate=False)
    assert units(find_octant_pairs(xyz, 0.5, 1.0), features).equal(features)
