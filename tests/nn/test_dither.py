import numpy as np
import pytest
import torch
from scipy import stats

import octant_cnn
from octant_cnn import ops
from octant_cnn.nn.dither import add_dither


def make_level_face(point_count=2000):
    xyz = torch.rand(1, point_count, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1
    xyz[..., 2] = 0.25
    return xyz


def test_offsets_are_uniform_and_independent_on_a_regular_grid():
    xyz = torch.cartesian_prod(*[torch.arange(-10, 10).double() / 50] * 3)
    offsets = (add_dither(xyz, 0.001) - xyz).numpy() / 0.001
    assert np.abs(offsets).max() < 1
    for column in offsets.T:
        assert stats.kstest(column, stats.uniform(-1, 2).cdf).statistic < 0.02
    correlations = np.corrcoef(np.hstack([offsets[1:], offsets[:-1]]).T)
    assert np.abs(correlations - np.eye(6)).max() < 0.05


def test_offset_depends_on_the_point_alone():
    xyz = make_level_face()
    order = torch.randperm(xyz.shape[1])[:100]
    assert add_dither(xyz[:, order], 0.001).equal(add_dither(xyz, 0.001)[:, order])


def test_octant_neighbors_of_a_level_face_survive_tiny_noise():
    clean = make_level_face()
    noisy = clean + 1e-5 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(1))

    def compute_agreement(amplitude):
        first, second = (ops.octant_neighbors(add_dither(c, amplitude)) for c in (clean, noisy))
        return (first == second).float().mean()

    assert compute_agreement(0.0) < 0.4
    assert compute_agreement(0.001) > 0.9


@pytest.mark.parametrize("recipe", ["paper", "modern", "tables"])
@pytest.mark.parametrize("model", ["octant_cnn", "pointsift"])
@pytest.mark.parametrize("task", ["cls", "partseg", "semseg"])
def test_encoder_sees_no_ties_in_training_or_evaluation(task, model, recipe):
    overrides = [f"task={task}", f"model={model}", f"recipe={recipe}", "budget=smoke"]
    network, encoder_inputs = octant_cnn.build_network(overrides), []
    network.encoder.register_forward_pre_hook(lambda _, inputs: encoder_inputs.append(inputs[0]))
    xyz = make_level_face(128).view(2, 64, 3)
    inputs = {"partseg": {"category": torch.zeros(2)}, "semseg": {"features": xyz.repeat(1, 1, 2)}}
    for training in (True, False):
        network.train(training)(xyz, **inputs.get(task, {}))
    assert encoder_inputs[0].equal(encoder_inputs[1])
    assert len(encoder_inputs[0][..., 2].unique()) > 120
