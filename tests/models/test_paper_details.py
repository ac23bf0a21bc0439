"""The details of the authors' release, and our readings of the paper's ablations."""

import pytest
import torch
from torch import nn

import octant_cnn


def test_paper_recipe_initializes_as_tensorflow_variance_scaling():
    torch.manual_seed(0)
    network = octant_cnn.build_network(["task=cls", "budget.width_scale=0.5"])
    convolution = network.encoder.blocks[1].convolutions[0]
    fan_ins = {
        convolution.feature_weight: 8 * (6 + 64),
        convolution.offset_weight: 8 * (6 + 64),
        network.encoder.blocks[1].fusion.weight: 64 + 64 + 128,
        network.head.weight: 128,
    }
    for weight, fan_in in fan_ins.items():
        assert weight.var().item() == pytest.approx(2 / fan_in, rel=0.1)
        assert weight.abs().max() <= 2 * (2.6 / fan_in) ** 0.5
    assert not network.encoder.t_net.head.weight.any()
    assert {m.eps for m in network.modules() if isinstance(m, nn.BatchNorm1d)} == {1e-3}


@pytest.mark.parametrize("ablation", ["input_features", "input_offset", "input_center"])
def test_every_input_ablation_takes_the_coordinates_as_first_features(ablation):
    network = octant_cnn.build_network(["budget=smoke", f"ablation={ablation}"])
    assert len(network.encoder.blocks[0].convolutions[0].feature_weight) == 8 * 3
